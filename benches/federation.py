"""Starts Hadoop on loopback, tuned for throughput: the parallel collector, logging at WARN, no application limit."""

import contextlib
import json
import subprocess
import time
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import psutil
from support import HOST, Json, allocate_port, is_listening, wait_until
from yarn import (
    LOG4J_PROPERTIES,
    RESOURCE_MANAGER_PORT_KEYS,
    SERVER_PACKAGE,
    Daemon,
    build_scheduler_settings,
    get_classpath,
    get_java_home,
)

THROUGHPUT_JVM_OPTIONS = [
    "-Xmx4g",
    "-XX:-UseSerialGC",
    "-XX:+UseParallelGC",
    "-XX:TieredStopAtLevel=4",
    "-XX:-UseDynamicNumberOfCompilerThreads",
]


def build_queue_settings(parent_count: int, leaves_per_parent: int) -> dict[str, object]:
    """Returns capacity scheduler settings with the leaf queues root.p<i>.q<j>."""
    settings: dict[str, object] = {"maximum-applications": 10**8}
    settings |= build_child_settings("root", "p", parent_count)
    for index in range(parent_count):
        settings |= build_child_settings(f"root.p{index}", "q", leaves_per_parent)
    return build_scheduler_settings(settings)


def build_child_settings(parent_path: str, name_prefix: str, child_count: int) -> dict[str, object]:
    names = [f"{name_prefix}{index}" for index in range(child_count)]
    capacities = {f"{parent_path}.{name}.capacity": 100 / child_count for name in names}
    return {f"{parent_path}.queues": ",".join(names), **capacities}


class LoadClient:
    """Controls a HadoopLoad.java process."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stdin is not None
        assert process.stdout is not None
        self._stdin = process.stdin
        self._stdout = process.stdout
        self._stdout.readline()  # the first line signals readiness

    def run_load(
        self, operation: str, port: int, connection_count: int = 1, duration_seconds: int = 60, max_calls: int = 1
    ) -> Json:
        print(operation, port, connection_count, duration_seconds, max_calls, file=self._stdin, flush=True)
        result: Json = json.loads(self._stdout.readline())
        return result


@contextlib.contextmanager
def start_load_client(directory: Path) -> Iterator[LoadClient]:
    (directory / "log4j.properties").write_text("log4j.rootLogger=OFF\n")
    source_file = Path(__file__).with_name("HadoopLoad.java")
    jvm_options = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-cp", f"{directory}:{get_classpath()}"]
    command = [f"{get_java_home()}/bin/java", *jvm_options, str(source_file)]

    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        yield LoadClient(process)


@dataclass(frozen=True)
class CpuTime:
    """CPU seconds of a JVM's JIT compiler threads, and of all its other threads."""

    compiler: float
    application: float

    def __sub__(self, other: CpuTime) -> CpuTime:
        return CpuTime(self.compiler - other.compiler, self.application - other.application)


class HadoopServer(Daemon):
    def __init__(
        self, directory: Path, main_arguments: list[str], settings: Mapping[str, object], ports: Mapping[str, int]
    ) -> None:
        super().__init__(directory, main_arguments, settings, build_queue_settings(2, 5), THROUGHPUT_JVM_OPTIONS)
        (self.config_directory / "log4j.properties").write_text(LOG4J_PROPERTIES.replace("INFO", "WARN"))
        self.ports = ports

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.ports['webapp.address']}"

    @property
    def rpc_address(self) -> str:
        """The address of a ResourceManager's client protocol."""
        return f"{HOST}:{self.ports['address']}"

    def start_and_wait(self) -> float:
        """Returns the seconds until the server listens on all its ports."""
        start_time = time.monotonic()
        self.start()
        self.wait_until(lambda: all(map(is_listening, self.ports.values())))
        return time.monotonic() - start_time

    def fetch_cluster_resource(self, path: str) -> str:
        request = urllib.request.Request(f"{self.url}/ws/v1/cluster{path}", headers={"Accept": "application/json"})
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(request, timeout=60) as response:
            return str(response.read().decode())

    def count_accepted_applications(self) -> int:
        metrics = json.loads(self.fetch_cluster_resource("/metrics"))
        return int(metrics["clusterMetrics"]["appsPending"])

    def read_rss_mib(self) -> float:
        return self._get_process_info().memory_info().rss / 2**20

    def read_cpu_time(self) -> CpuTime:
        process = self._get_process_info()
        compiler_seconds = 0.0
        for thread in process.threads():
            with contextlib.suppress(OSError):  # the thread may have exited
                if "Compiler" in Path(f"/proc/{process.pid}/task/{thread.id}/comm").read_text():
                    compiler_seconds += thread.user_time + thread.system_time

        cpu_times = process.cpu_times()
        return CpuTime(compiler_seconds, cpu_times.user + cpu_times.system - compiler_seconds)

    def _get_process_info(self) -> psutil.Process:
        assert self._process is not None
        return psutil.Process(self._process.pid)


@dataclass(frozen=True)
class Federation:
    router: HadoopServer
    resource_managers: list[HadoopServer]

    def count_accepted_applications(self) -> int:
        return sum(server.count_accepted_applications() for server in self.resource_managers)


def build_address_settings(key_prefix: str, ports: Mapping[str, int]) -> dict[str, object]:
    return {key_prefix + key: f"{HOST}:{port}" for key, port in ports.items()}


def start_server(stack: contextlib.ExitStack, server: HadoopServer) -> None:
    stack.callback(server.kill)
    server.start_and_wait()


def start_resource_managers(
    stack: contextlib.ExitStack, directory: Path, load_client: LoadClient, shared_settings: Mapping[str, object]
) -> list[HadoopServer]:
    """Starts two ResourceManagers that persist their applications, each with one very large node."""
    servers = []
    for index in range(2):
        ports = {key: allocate_port() for key in RESOURCE_MANAGER_PORT_KEYS}
        server_directory = directory / f"rm{index}"
        server_settings = {
            "cluster-id": f"c{index}",
            "epoch": 1000 * (index + 1),
            "hostname": HOST,
            "leveldb-state-store.path": server_directory / "state",
            "recovery.enabled": "true",
            "store.class": SERVER_PACKAGE + "resourcemanager.recovery.LeveldbRMStateStore",
            **build_address_settings("", ports),
        }
        settings = {**shared_settings, "yarn.scheduler.minimum-allocation-mb": 128}
        settings |= {f"yarn.resourcemanager.{key}": value for key, value in server_settings.items()}

        server = HadoopServer(server_directory, [SERVER_PACKAGE + "resourcemanager.ResourceManager"], settings, ports)
        start_server(stack, server)
        load_client.run_load("add_node", ports["resource-tracker.address"])
        servers.append(server)
    return servers


def start_zookeeper(stack: contextlib.ExitStack, directory: Path) -> int:
    """Returns the client port."""
    port = allocate_port()
    main_arguments = ["org.apache.zookeeper.server.ZooKeeperServerMain", "conf/zoo.cfg"]
    server = HadoopServer(directory, main_arguments, {}, {"client": port})

    config = f"dataDir=./data\nclientPortAddress={HOST}\nclientPort={port}\nmaxClientCnxns=0\n"
    (server.config_directory / "zoo.cfg").write_text(config + "admin.enableServer=false\n")
    start_server(stack, server)
    return port


def start_federation(stack: contextlib.ExitStack, directory: Path, load_client: LoadClient) -> Federation:
    """Starts a Router and two ResourceManagers, with ZooKeeper as the federation state store."""
    zookeeper_port = start_zookeeper(stack, directory / "zookeeper")
    shared_settings = {
        "hadoop.zk.address": f"{HOST}:{zookeeper_port}",
        "yarn.federation.enabled": "true",
        "yarn.federation.non-ha.enabled": "true",
        "yarn.federation.state-store.class": SERVER_PACKAGE + "federation.store.impl.ZookeeperFederationStateStore",
        "yarn.federation.state-store.heartbeat.initial-delay": "1s",
        "yarn.resourcemanager.admin.client.thread-count": 16,  # these threads serve the Router's policy RPCs
    }
    resource_managers = start_resource_managers(stack, directory, load_client, shared_settings)
    time.sleep(2)  # a sub-cluster is active only after its first heartbeat, and the Router caches the active set

    ports = {key: allocate_port() for key in ("webapp.address", "clientrm.address", "rmadmin.address")}
    router_settings = {
        **shared_settings,
        **build_address_settings("yarn.router.", ports),
        "yarn.router.bind-host": HOST,
        # With more users than the default of 25, the Router evicts a pipeline that is in use, and its call fails.
        "yarn.router.pipeline.cache-max-size": 128,
        "yarn.router.clientrm.interceptor-class.pipeline": SERVER_PACKAGE
        + "router.clientrm.FederationClientInterceptor",
        "yarn.router.rmadmin.interceptor-class.pipeline": SERVER_PACKAGE
        + "router.rmadmin.FederationRMAdminInterceptor",
        "yarn.router.webapp.interceptor-class.pipeline": SERVER_PACKAGE + "router.webapp.FederationInterceptorREST",
    }
    router = HadoopServer(directory / "router", [SERVER_PACKAGE + "router.Router"], router_settings, ports)
    start_server(stack, router)

    wait_until(
        lambda: router.fetch_cluster_resource("/info").count('"haState"') >= 2, "the Router to list both clusters"
    )
    return Federation(router, resource_managers)
