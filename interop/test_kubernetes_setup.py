"""`init --from-kubeconfig`, `check --live` and deploy/kubernetes, on a real control plane."""

import base64
import http.client
import json
import os
import ssl
import tomllib
from pathlib import Path

import tomli_w

from kubernetes_container import build_environment
from kubernetes_webhook import emulate_kueue
from support import HOST, REPOSITORY_ROOT, Process, allocate_port, is_listening, run_schedgate, wait_until

GATEWAY_POD_PATH = "/api/v1/namespaces/schedgate/pods/schedgate-0"


def create_account(kubernetes, namespace, kubeconfig):
    """Creates a service account with no role, writes its `kubeconfig`, and returns its user name."""
    kubernetes.api.call("POST", f"/api/v1/namespaces/{namespace}/serviceaccounts", {"metadata": {"name": "gate"}})
    token = kubernetes.create_service_account_token(namespace, "gate")
    kubernetes.control_plane.write_kubeconfig(kubeconfig, token, namespace=namespace)
    return f"system:serviceaccount:{namespace}:gate"


def run_successfully(*arguments, **options):
    result = run_schedgate(*arguments, **options)
    assert result.returncode == 0, result
    return result


def check_live(directory):
    """Returns the exit status of `check --live`, and each diagnostic's reason and message up to its first colon."""
    result = run_schedgate("check", "--live", "-o", "json", working_directory=directory)
    assert result.stdout, result.stderr
    findings = json.loads(result.stdout).get("findings", [])
    return result.returncode, {(finding["reason"], finding["message"].split(":")[0]) for finding in findings}


def test_check_names_each_permission_until_generated_rbac_is_applied(kubernetes, tmp_path):
    namespace = kubernetes.create_unbound_namespace()
    user = create_account(kubernetes, namespace, tmp_path / "east.kubeconfig")
    result = run_successfully("init", "--from-kubeconfig", "east.kubeconfig", working_directory=tmp_path)
    assert "warning" not in result.stderr
    [cluster] = tomllib.loads((tmp_path / "schedgate.toml").read_text())["clusters"]
    assert (cluster["id"], cluster["namespaces"]) == ("east", {"root": namespace})

    cluster_actions = ["list nodes", "watch nodes", "list pods", "watch pods"]
    namespace_actions = [f"{verb} jobs" for verb in ("create", "get", "list", "watch", "patch", "delete")]
    namespace_actions += ["delete pods", "list events", "get pods/log"]
    actions = [f"{action} in the whole cluster" for action in cluster_actions]
    actions += [f"{action} in the namespace {namespace}" for action in namespace_actions]
    assert check_live(tmp_path) == (
        1,
        {("PERMISSION_MISSING", f"missing permission to {action}") for action in actions}
        | {
            (
                "NAMESPACE_INACCESSIBLE",
                f"the namespace {namespace} does not exist, or has no role binding for the gateway",
            )
        },
    )

    kubernetes.run_kubectl("apply", "--filename", tmp_path / "east-rbac.yaml")
    kubernetes.wait_for_access(user, namespace)
    assert check_live(tmp_path) == (0, set())
    report = json.loads(run_successfully("check", "--live", "-o", "json", working_directory=tmp_path).stdout)
    assert report["queues"][0]["partitions"][0]["effectiveMax"]["memoryMb"] == "4096"

    with emulate_kueue(kubernetes, namespace):
        exit_status, diagnostics = check_live(tmp_path)
    assert (exit_status, [reason for reason, _ in diagnostics]) == (1, ["NAMESPACE_MANAGED_BY_KUEUE"])
    assert kubernetes.list_jobs() == []


def test_administrator_missing_namespace_and_invalid_token_are_reported(kubernetes, tmp_path):
    control_plane = kubernetes.control_plane
    kubeconfig = control_plane.write_kubeconfig(tmp_path / "config", control_plane.read_token("admin"))
    options = ["--from-kubeconfig", kubeconfig, "--namespace", "absent", "--namespace", "root.typo=default"]
    assert "admin is an administrator of kubernetes" in run_successfully("init", tmp_path, *options).stderr
    assert check_live(tmp_path) == (
        1,
        {("NAMESPACE_MISSING", "the namespace absent does not exist"), ("QUEUE_ONLY_ON_CLUSTER", "root.typo")},
    )

    control_plane.write_kubeconfig(kubeconfig, "invalid-token")
    assert check_live(tmp_path) == (1, {("CLUSTER_NOT_READ", "cannot query the cluster")})
    result = run_schedgate("init", tmp_path / "new", *options)
    assert result.returncode == 1
    assert "401 Unauthorized" in result.stderr
    assert not (tmp_path / "new").exists()


def write_volumes(kubernetes, pod, root_directory):
    """Creates the mounts of `pod` under `root_directory`, with the content of its ConfigMap and its Secret."""
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    for mount in pod["spec"]["containers"][0]["volumeMounts"]:
        directory = root_directory / mount["mountPath"].lstrip("/")
        directory.mkdir(parents=True)
        if source := volumes[mount["name"]].get("configMap"):
            config_map = kubernetes.api.call("GET", f"/api/v1/namespaces/schedgate/configmaps/{source['name']}")
            for name, text in config_map["data"].items():
                (directory / name).write_text(text)
        elif source := volumes[mount["name"]].get("secret"):
            secret = kubernetes.api.call("GET", f"/api/v1/namespaces/schedgate/secrets/{source['secretName']}")
            for name, content in secret["data"].items():
                (directory / name).write_bytes(base64.b64decode(content))


def create_pod_process(kubernetes, pod, root_directory, port):
    """Returns the gateway with the arguments, variables, files and service account of `pod`, but on loopback.

    It also accepts the tokens of the cluster's service accounts.
    """

    def relocate_path(text):
        return f"{root_directory}{text}" if text.startswith("/") else text

    write_volumes(kubernetes, pod, root_directory)
    arguments = [relocate_path(argument) for argument in pod["spec"]["containers"][0]["args"]]
    # A variable from the optional database secret is empty here, and unset in a real pod.
    environment = {name: relocate_path(value) for name, value in build_environment(pod).items() if value}
    assert environment["SCHEDGATE_LISTEN"] == f"0.0.0.0:{pod['spec']['containers'][0]['ports'][0]['containerPort']}"
    environment["SCHEDGATE_LISTEN"] = f"{HOST}:{port}"

    # The service account's token has a fixed path in a pod, so the process reads it from a kubeconfig.
    token = kubernetes.create_service_account_token("schedgate", pod["spec"]["serviceAccountName"])
    kubeconfig = kubernetes.control_plane.write_kubeconfig(root_directory / "kubeconfig", token)
    settings_file = Path(arguments[-1])
    settings = tomllib.loads(settings_file.read_text())
    settings["clusters"][0]["kubeconfig"] = str(kubeconfig)
    settings["auth"]["jwt"] = {
        "issuer": kubernetes.control_plane.url,
        "audience": "schedgate",
        "ca": str(kubernetes.control_plane.credentials_directory / "ca.crt"),
        "token_file": str(root_directory / "token"),
    }
    (root_directory / "token").write_text(token)
    settings_file.write_text(tomli_w.dumps(settings))
    return Process([os.environ["SCHEDGATE_BINARY"], *arguments], root_directory, environment)


def send_probe(container, probe, port):
    """Returns the HTTP status. Like the kubelet, it sends the pod's address as the host and verifies no certificate."""
    action = probe["httpGet"]
    assert (action["scheme"], action["port"]) == ("HTTPS", container["ports"][0]["name"])
    connection = http.client.HTTPSConnection(HOST, port, timeout=60, context=ssl._create_unverified_context())
    connection.request("GET", action["path"], headers={"Host": "10.0.0.5:7733"})
    return connection.getresponse().status


def test_deployed_pod_is_admitted_as_restricted_and_its_gateway_runs_a_job(kubernetes, tmp_path):
    manifest_directory = REPOSITORY_ROOT / "deploy/kubernetes"
    kubernetes.run_kubectl("apply", "--warnings-as-errors", "--filename", manifest_directory)
    run_successfully("credentials", "init", "--host", "schedgate.schedgate.svc", working_directory=tmp_path)
    token = run_successfully("credentials", "issue", "alice", working_directory=tmp_path).stdout
    (tmp_path / "alice.token").write_text(token)
    files = [f"--from-file={tmp_path}/credentials/{name}" for name in ("server.pem", "ca.pem", "tokens.toml")]
    kubernetes.run_kubectl("create", "secret", "generic", "schedgate-credentials", "--namespace=schedgate", *files)

    # Pod Security rejects only pods, so it admits a StatefulSet with any pod template.
    labels = kubernetes.api.call("GET", "/api/v1/namespaces/schedgate")["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    wait_until(
        lambda: kubernetes.api.is_available(GATEWAY_POD_PATH),
        lambda: f"the pod:\n{kubernetes.run_kubectl('get', 'events', '--namespace=schedgate')}",
    )
    pod = kubernetes.api.call("GET", GATEWAY_POD_PATH)
    budget_path = "/apis/policy/v1/namespaces/schedgate/poddisruptionbudgets/schedgate"
    wait_until(lambda: kubernetes.api.call("GET", budget_path)["status"]["expectedPods"] == 1, "the budget's pod")
    kubernetes.api.call("DELETE", "/apis/apps/v1/namespaces/schedgate/statefulsets/schedgate")

    port = allocate_port()
    process = create_pod_process(kubernetes, pod, tmp_path / "root", port)
    process.start()
    try:
        process.wait_until(lambda: is_listening(port))
        container = pod["spec"]["containers"][0]
        for name in "startupProbe", "readinessProbe", "livenessProbe":
            assert send_probe(container, container[name], port) == 200, name

        client_token = kubernetes.run_kubectl("create", "token", "default", "--namespace=batch", "--audience=schedgate")
        (tmp_path / "client.token").write_text(client_token)
        connection = [f"--server=https://{HOST}:{port}", "--ca-file=credentials/ca.pem"]
        list_arguments = ["clusters", *connection, "--token-file=client.token"]
        wait_until(
            lambda: "ACTIVE" in run_schedgate(*list_arguments, working_directory=tmp_path).stdout, process.read_log
        )

        job = ["--image=busybox", "--resources=memory=128m,vcores=1", "--wait", "--", "echo", "hello"]
        result = run_successfully("submit", *connection, "--token-file=alice.token", *job, working_directory=tmp_path)
    finally:
        process.kill()
    assert result.stdout.endswith("\nhello\n")
    assert list((tmp_path / "root/var/lib/schedgate/schedgate").iterdir())
