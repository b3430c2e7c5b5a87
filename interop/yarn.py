"""Real Hadoop YARN on loopback. For tests only: any local caller can run containers as the current user."""

import contextlib
import functools
import hashlib
import http.client
import json
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self
from xml.sax.saxutils import escape

from support import (
    HOST,
    INTEROP_DIRECTORY,
    Json,
    Process,
    acquire_install_lock,
    allocate_port,
    get_cache_directory,
    install_packages,
    is_listening,
    wait_until,
)

DEFAULT_VERSION = "3.4.2"  # as in hadoop/pom.xml
SERVER_PACKAGE = "org.apache.hadoop.yarn.server."
UNFINISHED_STATES = "NEW,NEW_SAVING,SUBMITTED,ACCEPTED,RUNNING"
# A standby ResourceManager listens only on the first two.
RESOURCE_MANAGER_PORT_KEYS = (
    "webapp.address",
    "admin.address",
    "address",
    "scheduler.address",
    "resource-tracker.address",
)
NODE_MANAGER_PORT_KEYS = ("address", "localizer.address", "webapp.address")
LOG4J_PROPERTIES = """log4j.rootLogger=INFO,out
log4j.appender.out=org.apache.log4j.ConsoleAppender
log4j.appender.out.layout=org.apache.log4j.PatternLayout
log4j.appender.out.layout.ConversionPattern=%d %p %c{1}: %m%n
"""


def build_scheduler_settings(settings: Mapping[str, object]) -> dict[str, object]:
    """Returns capacity-scheduler.xml properties. The keys of `settings` omit the `yarn.scheduler.capacity.` prefix."""
    defaults = {
        "maximum-am-resource-percent": 1,  # a shell command's only container is its ApplicationMaster
        "resource-calculator": "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    }
    return {f"yarn.scheduler.capacity.{name}": value for name, value in {**defaults, **settings}.items()}


SINGLE_QUEUE_SETTINGS = build_scheduler_settings({"root.queues": "default", "root.default.capacity": 100})


def build_hadoop_xml(settings: Mapping[str, object]) -> str:
    template = "<property><name>{}</name><value>{}</value></property>\n"
    properties = [template.format(escape(name), escape(str(value))) for name, value in settings.items()]
    return f"<configuration>\n{''.join(properties)}</configuration>\n"


@functools.cache
def get_java_home(version: str = DEFAULT_VERSION) -> Path:
    """Returns the Java for Hadoop `version`, and installs it on first use. No release runs on Java 24 or later."""
    if tuple(map(int, version.split("."))) >= (3, 3):
        install_packages("openjdk-17-jdk-headless")
        return next(Path("/usr/lib/jvm").glob("java-17-openjdk-*"))

    java_home = get_cache_directory() / "java-8"
    if not (java_home / "bin/java").exists():
        options = ["--quiet", "--yes", "--prefix", str(java_home), "--channel", "conda-forge"]
        with acquire_install_lock("micromamba"):
            subprocess.run(["micromamba", "create", *options, "openjdk=8"], check=True)
    return java_home


def download_jars(name: str, pom_name: str, *maven_options: str) -> Path:
    """Returns the directory with the dependencies of hadoop/`pom_name`, which Maven downloads on first use."""
    pom = INTEROP_DIRECTORY / "hadoop" / pom_name
    jar_directory = get_cache_directory() / f"{name}-{hashlib.sha256(pom.read_bytes()).hexdigest()[:12]}"
    if not jar_directory.is_dir():
        with tempfile.TemporaryDirectory(dir=get_cache_directory()) as temporary_directory:
            pom_copy = shutil.copy(pom, temporary_directory)
            maven_command = ["mvn", "-q", "-B", "-f", pom_copy, "dependency:copy-dependencies", *maven_options]
            with acquire_install_lock("maven"):
                subprocess.run([*maven_command, "-DoutputDirectory=download"], check=True)
            if not jar_directory.is_dir():  # a concurrent test run may have created it
                Path(temporary_directory, "download").rename(jar_directory)
    return jar_directory


@functools.cache
def get_classpath(version: str = DEFAULT_VERSION) -> str:
    """Returns the classpath of the servers of Hadoop `version`."""
    maven_options = [] if version == DEFAULT_VERSION else [f"-Dhadoop.version={version}"]
    return f"{download_jars(f'hadoop-{version}', 'pom.xml', *maven_options)}/*"


class Daemon(Process):
    """A Hadoop JVM. `directory` contains its `conf` directory, log and state."""

    def __init__(
        self,
        directory: Path,
        main_arguments: Sequence[str],
        site: Mapping[str, object],
        queues: Mapping[str, object],
        jvm_options: Sequence[str],
        version: str = DEFAULT_VERSION,
    ) -> None:
        self.config_directory = directory / "conf"
        for subdirectory in self.config_directory, directory / "tmp":
            subdirectory.mkdir(parents=True, exist_ok=True)
        for name in "core-site.xml", "yarn-site.xml":
            (self.config_directory / name).write_text(build_hadoop_xml({"hadoop.tmp.dir": directory / "tmp", **site}))
        (self.config_directory / "capacity-scheduler.xml").write_text(build_hadoop_xml(queues))
        (self.config_directory / "log4j.properties").write_text(LOG4J_PROPERTIES)
        # The JVM resolves names only from this file, so the machine's host name also resolves to loopback.
        (self.config_directory / "hosts").write_text(f"{HOST} localhost {socket.gethostname()}\n")

        options = [
            *("-Xmx1g", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
            "-XX:+IgnoreUnrecognizedVMOptions",  # Java 8 has no --add-opens
            *("--add-opens=java.base/java.lang=ALL-UNNAMED", "-Djava.net.preferIPv4Stack=true"),
            *(f"-Djdk.net.hosts.file={self.config_directory}/hosts", f"-Djava.io.tmpdir={directory}/tmp", *jvm_options),
        ]
        classpath = f"{self.config_directory}:{get_classpath(version)}"
        command = [f"{get_java_home(version)}/bin/java", *options, "-cp", classpath, *main_arguments]
        super().__init__(command, directory, {"JAVA_HOME": str(get_java_home(version))})  # inherited by containers


def create_zookeeper(directory: Path, port: int, jvm_options: Sequence[str]) -> Daemon:
    main_arguments = ["org.apache.zookeeper.server.ZooKeeperServerMain", "conf/zoo.cfg"]
    zookeeper = Daemon(directory, main_arguments, {}, {}, jvm_options)
    (zookeeper.config_directory / "zoo.cfg").write_text(
        f"dataDir=./data\nclientPortAddress={HOST}\nclientPort={port}\nadmin.enableServer=false\ntickTime=1000\n"
    )
    return zookeeper


def build_fixture_settings(directory: Path, memory_mb: int) -> dict[str, object]:
    """Returns the addresses, directories, node size and intervals of a test cluster. The gateway depends on none."""
    return {
        "ipc.client.connect.max.retries": 0,
        "yarn.node-attribute.fs-store.root-dir": (directory / "attributes").as_uri(),
        "yarn.node-labels.fs-store.root-dir": (directory / "labels").as_uri(),
        **{
            f"yarn.nodemanager.{key}": f"{HOST}:{allocate_port()}"
            for key in (*NODE_MANAGER_PORT_KEYS, "webapp.https.address")
        },
        "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
        "yarn.nodemanager.hostname": HOST,
        "yarn.nodemanager.local-dirs": directory / "local",
        "yarn.nodemanager.log-dirs": directory / "containers",
        "yarn.nodemanager.resource.cpu-vcores": 16,
        "yarn.nodemanager.resource.memory-mb": memory_mb,
        "yarn.resourcemanager.connect.retry-interval.ms": 250,
        "yarn.resourcemanager.hostname": HOST,
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 100,
    }


def build_tuned_settings(directory: Path, memory_mb: int) -> dict[str, object]:
    """Returns the settings that differ from Hadoop's defaults: recovery, a proxy user, labels and small containers."""
    return {
        "hadoop.proxyuser.schedgate.hosts": HOST,
        "hadoop.proxyuser.schedgate.users": "alice,bob",
        "yarn.node-labels.enabled": "true",
        "yarn.nodemanager.pmem-check-enabled": "false",
        "yarn.nodemanager.vmem-check-enabled": "false",
        "yarn.resourcemanager.leveldb-state-store.path": directory / "state",
        "yarn.resourcemanager.recovery.enabled": "true",
        "yarn.resourcemanager.store.class": SERVER_PACKAGE + "resourcemanager.recovery.LeveldbRMStateStore",
        "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms": 1000,
        "yarn.scheduler.maximum-allocation-mb": memory_mb,
        "yarn.scheduler.maximum-allocation-vcores": 16,
        "yarn.scheduler.minimum-allocation-mb": 128,
    }


class YarnCluster:
    """A single-node cluster. Unless it is `stock`, it also has `build_tuned_settings`."""

    def __init__(
        self,
        directory: Path,
        name: str,
        *,
        queues: Mapping[str, object] = SINGLE_QUEUE_SETTINGS,
        memory_mb: int = 4096,
        standby: bool = False,
        site: Mapping[str, object] = {},
        jvm_options: Sequence[str] = (),
        version: str = DEFAULT_VERSION,
        stock: bool = False,
    ) -> None:
        """`site` extends core-site.xml and yarn-site.xml. `standby` adds a second ResourceManager, and ZooKeeper."""
        self.name = name
        self._ports = [{key: allocate_port() for key in RESOURCE_MANAGER_PORT_KEYS} for _ in range(2 if standby else 1)]
        scheme = "https" if site.get("yarn.http.policy") == "HTTPS_ONLY" else "http"
        self.urls = [f"{scheme}://{HOST}:{ports['webapp.address']}" for ports in self._ports]
        self.rpc_addresses = [f"{HOST}:{ports['address']}" for ports in self._ports]
        self.scheduler_addresses = [f"{HOST}:{ports['scheduler.address']}" for ports in self._ports]
        shared_settings = build_fixture_settings(directory, memory_mb)
        if not stock:
            shared_settings |= build_tuned_settings(directory, memory_mb)

        self._zookeeper: Daemon | None = None
        if standby:
            self._zookeeper_port = allocate_port()
            self._zookeeper = create_zookeeper(directory / "zookeeper", self._zookeeper_port, jvm_options)
            shared_settings |= {
                "hadoop.zk.address": f"{HOST}:{self._zookeeper_port}",
                "hadoop.zk.timeout-ms": 6000,
                "yarn.resourcemanager.cluster-id": name,
                "yarn.resourcemanager.ha.enabled": "true",
                "yarn.resourcemanager.ha.rm-ids": "rm0,rm1",
                "yarn.resourcemanager.store.class": SERVER_PACKAGE + "resourcemanager.recovery.ZKRMStateStore",
            }

        for index, ports in enumerate(self._ports):
            suffix = f".rm{index}" if standby else ""
            addresses = {**ports, "webapp.https.address": ports["webapp.address"]}
            shared_settings |= {
                f"yarn.resourcemanager.{key}{suffix}": f"{HOST}:{port}" for key, port in addresses.items()
            }
        shared_settings |= site

        self.resource_managers = [
            Daemon(
                directory / f"rm{index}",
                [SERVER_PACKAGE + "resourcemanager.ResourceManager"],
                {**shared_settings, "yarn.resourcemanager.ha.id": f"rm{index}"} if standby else shared_settings,
                queues,
                jvm_options,
                version,
            )
            for index in range(len(self._ports))
        ]
        node_arguments = [SERVER_PACKAGE + "nodemanager.NodeManager"]
        self.node_manager = Daemon(directory / "node", node_arguments, shared_settings, queues, jvm_options, version)
        self.config_directory = self.node_manager.config_directory
        """The value of HADOOP_CONF_DIR for a client."""

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill_daemons()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill_daemons()

    def kill_daemons(self) -> None:
        for daemon in self.node_manager, *self.resource_managers, self._zookeeper:
            if daemon is not None:
                daemon.kill()

    def start(self) -> None:
        """Starts each daemon that is not running. Initially, `resource_managers[0]` becomes active."""
        if self._zookeeper and not self._zookeeper.is_running:
            self._zookeeper.start()
            self._zookeeper.wait_until(lambda: is_listening(self._zookeeper_port))
        if not self.node_manager.is_running:
            self.node_manager.start()
        for index, manager in enumerate(self.resource_managers):
            if not manager.is_running:
                self._start_resource_manager(index)
        self.node_manager.wait_until(lambda: "Registered with ResourceManager" in self.node_manager.read_log())

    def _start_resource_manager(self, index: int) -> None:
        starts_as_standby = any(manager.is_running for manager in self.resource_managers)
        ports = list(self._ports[index].values())
        if starts_as_standby:
            ports = ports[:2]

        self.resource_managers[index].start()
        self.resource_managers[index].wait_until(lambda: all(map(is_listening, ports)))

    def build_settings(self, **overrides: object) -> Json:
        """Returns this cluster's `[[clusters]]` table for schedgate.toml."""
        environment = {"HADOOP_CONF_DIR": str(self.config_directory)}
        return {
            "id": self.name,
            "kind": "yarn",
            "urls": self.urls,
            "environment": environment,
            "poll_interval": "250ms",
            **overrides,
        }

    def build_rpc_settings(self, **overrides: object) -> Json:
        """Returns `build_settings`, with the addresses for dispatch by RPC."""
        addresses = {"rpc_addresses": self.rpc_addresses, "scheduler_addresses": self.scheduler_addresses}
        return self.build_settings(**addresses | overrides)

    def call_rest(
        self, method: str, path: str, body: Json | None = None, user: str = "alice", manager_index: int = 0
    ) -> Any:
        """Calls the REST API over plain HTTP. `path` follows /ws/v1/cluster, and may have a query."""
        port = self._ports[manager_index]["webapp.address"]
        target = f"/ws/v1/cluster{path}{'&' if '?' in path else '?'}user.name={user}"
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        with contextlib.closing(http.client.HTTPConnection(HOST, port, timeout=60)) as connection:
            connection.request(method, target, None if body is None else json.dumps(body), headers)
            response = connection.getresponse()
            text = response.read()
        assert response.status < 300, f"{method} {target}: {response.status} {text!r}"
        return json.loads(text or "null")

    def list_apps(self, query: str = "") -> list[Json]:
        """Returns the applications that match a query such as `applicationTags=a`."""
        return list((self.call_rest("GET", f"/apps?{query}")["apps"] or {}).get("app", []))

    def submit_external_app(
        self, command: str, user: str, memory_mb: int, tags: Sequence[str] = (), queue: str = "default"
    ) -> str:
        """Submits `command` directly to the ResourceManager, and returns the application id."""
        body = {
            "application-id": f"application_{time.time_ns() // 10**6}_{time.time_ns() % 9000 + 1000}",
            "queue": queue,
            "max-app-attempts": 1,
            "resource": {"memory": memory_mb, "vCores": 1},
            "application-tags": {"tag": list(tags)} if tags else None,
            "am-container-spec": {"commands": {"command": [command]}},
        }
        self.call_rest("POST", "/apps", body, user)
        return str(body["application-id"])

    def kill_all_apps(self) -> None:
        """Kills all unfinished applications, and waits until they have finished."""

        def kill_unfinished_apps() -> bool:
            unfinished_apps = self.list_apps(f"states={UNFINISHED_STATES}")
            for app in unfinished_apps:
                self.call_rest("PUT", f"/apps/{app['id']}/state", {"state": "KILLED"}, app["user"])
            return not unfinished_apps

        wait_until(kill_unfinished_apps, f"the applications on {self.name} to finish")
