"""The real spark-submit creates its pods on a real control plane, under a job. The pods run a shell script, not Spark."""

import json
import os
import signal
import sys

import pytest

from spark import JVM_OPTIONS
from support import HOST, Process, allocate_port, wait_until

# Exits with the status in the file $EXIT_FILE, once that exists.
POD_SCRIPT = 'trap "exit 143" TERM; until [ -s "$EXIT_FILE" ]; do sleep 0.1; done; read c <"$EXIT_FILE"; exit "$c"'
SIDECAR = {
    "name": "sidecar",
    "image": "registry.example/sidecar:1",
    "restartPolicy": "Always",
    "resources": {"limits": {"memory": "64Mi", "cpu": "250m"}},
}


class SparkClient:
    """A Spark installation whose master, namespace and current context are not those of the gateway's cluster."""

    def __init__(self, directory, kubernetes, gateway, spark_home):
        self.directory = directory
        self.gateway = gateway
        self.processes = []

        for name in "conf", "bin":
            (directory / name).mkdir()
        (directory / "bin/spark-submit").symlink_to(gateway.binary)
        (directory / "driver.py").write_text("import pyspark; pyspark.SparkContext().parallelize([1]).count()")

        container = {
            "name": "spark",
            "command": ["sh", "-c", POD_SCRIPT],
            "env": [{"name": "EXIT_FILE", "value": str(directory / "exit")}],
        }
        template = {"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [container], "initContainers": [SIDECAR]}}
        (directory / "template.json").write_text(json.dumps(template))

        unused_url = f"https://{HOST}:{allocate_port()}"
        defaults = {
            "master": f"k8s://{unused_url}",
            "kubernetes.namespace": "elsewhere",
            "kubernetes.container.image": "registry.example/spark:4",
            "kubernetes.driver.podTemplateFile": directory / "template.json",
            "kubernetes.executor.podTemplateFile": directory / "template.json",
            "executor.instances": 1,
            "ui.enabled": "false",
            "pyspark.python": sys.executable,
        }
        (directory / "conf/spark-defaults.conf").write_text(
            "".join(f"spark.{key} {value}\n" for key, value in defaults.items())
        )

        kubeconfig = json.loads(kubernetes.control_plane.admin_kubeconfig.read_text())
        kubeconfig["clusters"].append({"name": "other", "cluster": {"server": unused_url}})
        kubeconfig["users"].append({"name": "other", "user": {"token": "token-of-another-cluster"}})
        kubeconfig["contexts"].append({"name": "other", "context": {"cluster": "other", "user": "other"}})
        (directory / "kubeconfig").write_text(json.dumps({**kubeconfig, "current-context": "other"}))

        self._environment = {
            "PATH": f"{spark_home}/bin:{os.environ['PATH']}",
            "SPARK_HOME": str(spark_home),
            "SPARK_CONF_DIR": str(directory / "conf"),
            "SPARK_LOCAL_IP": HOST,
            "SPARK_SUBMIT_OPTS": JVM_OPTIONS,
            "KUBECONFIG": str(directory / "kubeconfig"),
            "SCHEDGATE_SERVER": gateway.address,
        }

    def start_command(self, *command):
        process = Process(command, self.directory / f"submitter{len(self.processes)}", self._environment)
        self.processes.append(process)
        process.start()
        return process

    def submit_in_cluster_mode(self, *arguments):
        return self.start_command(
            self.gateway.binary, "run", "--", "spark-submit", "--deploy-mode", "cluster", *arguments
        )


@pytest.fixture
def namespace(kubernetes):
    return kubernetes.create_namespace()


@pytest.fixture
def client(start_gateway, kubernetes, namespace, spark_home, tmp_path):
    gateway = start_gateway([kubernetes.build_settings({"root": namespace}, poll_interval="200ms")])
    client = SparkClient(tmp_path, kubernetes, gateway, spark_home)
    yield client
    for process in client.processes:
        process.kill()
        print(process.read_log())  # pytest shows this output only if the test fails


def wait_for_running_pod(kubernetes, client, submitter):
    """Returns the only pod, and its job once that job has an external id."""
    submitter.wait_until(lambda: any(pod["status"]["phase"] == "Running" for pod in kubernetes.list_pods()))
    (pod,) = kubernetes.list_pods()
    job_id = pod["metadata"]["labels"]["schedgate.io/job-id"]
    submitter.wait_until(lambda: client.gateway.get_job(job_id).get("externalId"))
    return pod, client.gateway.get_job(job_id)


def wait_for_watch(submitter):
    """Waits until spark-submit has created the driver's other objects, and watches the driver pod."""
    submitter.wait_until(lambda: "LoggingPodStatusWatcherImpl" in submitter.read_log())


def wait_for_exit(submitter):
    wait_until(lambda: not submitter.is_running, submitter.read_log)
    return submitter._process.returncode


def get_spark_requests(pod):
    return pod["spec"]["containers"][0]["resources"]["requests"]


def list_stage_sizes(job):
    sizes = [stage["resources"] for stage in job["definition"]["stages"]]
    return [(int(size["memoryMb"]), size["vcores"]) for size in sizes]


def test_failed_driver_pod_fails_the_job_and_the_command(kubernetes, namespace, client):
    gateway = client.gateway
    submitter = client.submit_in_cluster_mode("-c", "spark.kubernetes.driver.request.cores=500m", "local:///app.py")
    pod, job = wait_for_running_pod(kubernetes, client, submitter)

    # The overhead factor of Python is 0.4, which the driver's configuration propagates to the executors.
    assert pod["metadata"]["namespace"] == namespace
    assert get_spark_requests(pod) == {"memory": "1433Mi", "cpu": "500m"}
    wait_for_watch(submitter)
    config_maps = kubernetes.api.list_items(f"/api/v1/namespaces/{namespace}/configmaps")
    properties = "".join(config_map["data"].get("spark.properties", "") for config_map in config_maps)
    assert "spark.kubernetes.memoryOverheadFactor=0.4" in properties
    assert f"spark.kubernetes.executor.label.schedgate.io/job-id={job['id']}" in properties
    assert list_stage_sizes(job) == [(1433 + 64, 0.75), (1433 + 64, 1.25)]
    assert gateway.get_memory_mb("k8s", "charged") == 2 * (1433 + 64)
    assert gateway.get_memory_mb("k8s", "outsideUse") == 0

    (client.directory / "exit").write_text("3\n")
    assert wait_for_exit(submitter) == 3
    assert gateway.wait_for_state(job["id"], "FAILED")["exitCode"] == 3
    assert gateway.get_memory_mb("k8s", "charged") == 0


def test_detached_job_retains_its_quota_until_the_driver_pod_succeeds(kubernetes, client):
    detach = "spark.kubernetes.submission.waitAppCompletion=false"
    submitter = client.submit_in_cluster_mode("-c", detach, "--class", "Main", "local:///app.jar")
    assert wait_for_exit(submitter) == 0

    (pod,) = kubernetes.list_pods()
    job = client.gateway.get_job(pod["metadata"]["labels"]["schedgate.io/job-id"])
    assert get_spark_requests(pod) == {"memory": "1408Mi", "cpu": "1"}
    assert (job["state"], list_stage_sizes(job)[0]) == ("RUNNING", (1408 + 64, 1.25))

    (client.directory / "exit").write_text("0\n")
    client.gateway.wait_for_state(job["id"], "SUCCEEDED")


def test_deleted_driver_pod_fails_the_job_and_the_command(kubernetes, namespace, client):
    submitter = client.submit_in_cluster_mode("local:///app.py")
    pod, job = wait_for_running_pod(kubernetes, client, submitter)
    wait_for_watch(submitter)

    kubernetes.api.call("DELETE", f"/api/v1/namespaces/{namespace}/pods/{pod['metadata']['name']}")

    assert wait_for_exit(submitter) != 0
    assert client.gateway.wait_for_state(job["id"], "FAILED")["endReason"] == "END_REASON_KILLED_ON_CLUSTER"


def test_executors_of_a_killed_client_are_deleted(kubernetes, namespace, client):
    properties = [
        "spark.executor.memory=2g",
        "spark.executor.pyspark.memory=1g",
        "spark.memory.offHeap.enabled=true",
        "spark.memory.offHeap.size=100m",
    ]
    options = [argument for assignment in properties for argument in ("--conf", assignment)]
    submitter = client.start_command(client.directory / "bin/spark-submit", *options, client.directory / "driver.py")
    pod, job = wait_for_running_pod(kubernetes, client, submitter)

    # In client mode, Spark adds no memory for Python.
    assert (pod["metadata"]["namespace"], pod["metadata"]["labels"]["spark-role"]) == (namespace, "executor")
    assert get_spark_requests(pod) == {"memory": f"{2048 + 384 + 100}Mi", "cpu": "1"}
    assert list_stage_sizes(job) == [(2048 + 384 + 100 + 64, 1.25)]

    submitter.send_signal(signal.SIGKILL)
    client.gateway.wait_for_state(job["id"], "CANCELLED")
    assert all(pod["status"]["phase"] in ("Failed", "Succeeded") for pod in kubernetes.list_pods())
    assert client.gateway.get_memory_mb("k8s", "charged") == 0
