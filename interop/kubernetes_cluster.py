"""A Kubernetes cluster for tests: the nodes, namespaces and workloads of a `ControlPlane`."""

import itertools
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from kubernetes_client import ApiClient
from kubernetes_container import format_current_time
from kubernetes_control_plane import ControlPlane, get_bin_directory
from support import HOST, Json, run_schedgate, wait_until

DEFAULT_NODE = "node-1"
DEFAULT_NODE_RESOURCES = {"cpu": "16", "memory": "4096Mi", "ephemeral-storage": "100Gi", "pods": "110"}
POD_SECURITY_LABEL = "pod-security.kubernetes.io/enforce"
IMAGE = "registry.example/busybox:1"


class KubernetesCluster:
    """The gateway is the user `schedgate`, who has access only to the namespaces from `create_namespace`."""

    def __init__(self, directory: Path, flags: Mapping[str, Mapping[str, object]] = {}) -> None:
        """`flags` is passed to `ControlPlane`."""
        self._directory = directory
        self._name_counter = itertools.count(1)
        self.control_plane = ControlPlane(directory, flags)
        self.api = ApiClient(self.control_plane.credentials_directory, self.control_plane.api_port)
        self.gateway_token = self.control_plane.read_token("schedgate")
        self.gateway_kubeconfig = self.control_plane.write_kubeconfig(
            directory / "schedgate.kubeconfig", self.gateway_token
        )

    def __enter__(self) -> Self:
        try:
            self.reset_state()
        except BaseException:
            self.control_plane.kill_daemons()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.control_plane.kill_daemons()

    def reset_state(self) -> None:
        """Starts each stopped daemon, deletes all Jobs and pods, and replaces all nodes with `DEFAULT_NODE`."""
        self.control_plane.start()
        wait_until(self._delete_workloads, lambda: f"the deletion of {self.list_pods()}")
        self.api.call("DELETE", "/api/v1/nodes")
        self.add_node(DEFAULT_NODE)

    def _delete_workloads(self) -> bool:
        """Returns whether no Job or pod existed."""
        workloads = self.list_jobs() + self.list_pods()
        options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
        for namespace in {workload["metadata"]["namespace"] for workload in workloads}:
            self.api.call("DELETE", f"/apis/batch/v1/namespaces/{namespace}/jobs", options)
            self.api.call("DELETE", f"/api/v1/namespaces/{namespace}/pods", options)
        return not workloads

    def add_node(
        self,
        name: str,
        resources: Mapping[str, str] = {},
        labels: Mapping[str, str] = {},
        taints: Sequence[Json] = (),
    ) -> None:
        """Adds a ready node. `resources` extends `DEFAULT_NODE_RESOURCES`."""
        allocatable = {**DEFAULT_NODE_RESOURCES, **resources}
        status = {
            "capacity": allocatable,
            "allocatable": allocatable,
            "conditions": [{"type": "Ready", "status": "True", "lastHeartbeatTime": format_current_time()}],
            "addresses": [{"type": "InternalIP", "address": HOST}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.control_plane.kubelet_port}},
        }
        metadata = {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", **labels}}
        self.api.call("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})
        # This removes the `not-ready` taint of a new node, which the node controller does only every 5 seconds.
        self.api.call("PATCH", f"/api/v1/nodes/{name}", {"spec": {"taints": list(taints)}})

    def create_namespace(self, labels: Mapping[str, str] = {}) -> str:
        """Creates a namespace that the gateway may use, with the `baseline` Pod Security level. Returns its name."""
        name = self.create_unbound_namespace(labels)
        self._grant_gateway_access(name)
        return name

    def create_unbound_namespace(self, labels: Mapping[str, str] = {}) -> str:
        """Like `create_namespace`, but grants the gateway no permissions."""
        name = f"batch-{next(self._name_counter)}"
        metadata = {"name": name, "labels": {POD_SECURITY_LABEL: "baseline", **labels}}
        self.api.call("POST", "/api/v1/namespaces", {"metadata": metadata})
        service_account_path = f"/api/v1/namespaces/{name}/serviceaccounts/default"
        wait_until(lambda: self.api.is_available(service_account_path), service_account_path)
        return name

    def _grant_gateway_access(self, namespace: str) -> None:
        """Applies exactly the RBAC objects that `schedgate init` writes."""
        directory = self._directory / "init" / namespace
        options = [f"--from-kubeconfig=k8s={self.gateway_kubeconfig}", f"--namespace={namespace}"]
        result = run_schedgate("init", directory, *options)
        assert result.returncode == 0, result.stderr
        self.run_kubectl("apply", "--server-side", "--validate=false", "--filename", directory / "k8s-rbac.yaml")
        self.wait_for_access("schedgate", namespace)

    def wait_for_access(self, user: str, namespace: str) -> None:
        """Waits until the API server's authorizer has loaded the role bindings that allow `user` to run jobs."""
        self.wait_for_review(user, {"verb": "list", "resource": "nodes"})
        self.wait_for_review(user, {"verb": "create", "group": "batch", "resource": "jobs", "namespace": namespace})

    def wait_for_review(self, user: str, attributes: Json) -> None:
        """Waits until `user` is allowed the action with the resource attributes `attributes`."""
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        wait_until(lambda: self.api.call("POST", path, review)["status"]["allowed"], f"{review} to be allowed")

    def create_service_account_token(self, namespace: str, name: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return str(self.api.call("POST", path, {"spec": {}})["status"]["token"])

    def build_settings(self, namespaces: Mapping[str, str], **overrides: object) -> Json:
        """Returns this cluster's `[[clusters]]` table for schedgate.toml. `namespaces` is keyed by queue."""
        return {
            "id": "k8s",
            "kind": "kubernetes",
            "kubeconfig": str(self.gateway_kubeconfig),
            "namespaces": dict(namespaces),
            **overrides,
        }

    def run_kubectl(self, *arguments: str | Path) -> str:
        """Runs kubectl as the administrator, and returns its standard output."""
        options = [f"--kubeconfig={self.control_plane.admin_kubeconfig}", f"--cache-dir={self._directory}/kubectl"]
        result = subprocess.run(
            [get_bin_directory() / "kubectl", *options, *arguments], capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, f"kubectl {arguments}: {result.stderr}"
        return result.stdout

    def list_jobs(self) -> list[Json]:
        return self.api.list_items("/apis/batch/v1/jobs")

    def list_pods(self) -> list[Json]:
        return self.api.list_items("/api/v1/pods")

    def create_external_pod(self, namespace: str, requests: Mapping[str, str], **spec: object) -> str:
        """Creates a pod that bypasses the gateway, and runs until it is deleted. Returns its API path."""
        name = f"external-{next(self._name_counter)}"
        container = {
            "name": "main",
            "image": IMAGE,
            "command": ["sleep", "infinity"],
            "resources": {"requests": dict(requests), "limits": dict(requests)},
        }
        pod = {"metadata": {"name": name}, "spec": {"restartPolicy": "Never", "containers": [container], **spec}}
        self.api.call("POST", f"/api/v1/namespaces/{namespace}/pods", pod)
        return f"/api/v1/namespaces/{namespace}/pods/{name}"
