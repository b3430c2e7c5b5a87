"""Shared fixtures. Each third-party system starts when a test first requests it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pytest

from gateway import Gateway
from hadoop_clients import install_hadoop_clients
from installation import install_binary
from kubernetes_cluster import KubernetesCluster
from postgres import Postgres, Standby
from replicas import open_replica_factory
from spark import install_spark
from yarn import YarnCluster


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Deselects the tests that are marked `on_demand`, unless the option -m names that mark."""
    if "on_demand" not in config.option.markexpr:
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("on_demand")])
        items[:] = [item for item in items if not item.get_closest_marker("on_demand")]


@pytest.fixture(scope="session")
def get_yarn_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[[str], YarnCluster]]:
    """Returns the session's cluster with the given name, with all daemons running and no unfinished application."""
    clusters: dict[str, YarnCluster] = {}

    def get_cluster(name: str) -> YarnCluster:
        if name not in clusters:
            clusters[name] = YarnCluster(tmp_path_factory.mktemp(name), name)

        cluster = clusters[name]
        cluster.start()
        cluster.kill_all_apps()
        return cluster

    yield get_cluster

    for cluster in clusters.values():
        cluster.kill_daemons()


@pytest.fixture
def east(get_yarn_cluster: Callable[[str], YarnCluster]) -> YarnCluster:
    """An idle cluster of 4,096 MiB and 16 vcores, with the single queue `root.default`."""
    return get_yarn_cluster("east")


@pytest.fixture
def west(get_yarn_cluster: Callable[[str], YarnCluster]) -> YarnCluster:
    """A second cluster with the settings of `east`."""
    return get_yarn_cluster("west")


@pytest.fixture(scope="session")
def session_kubernetes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[KubernetesCluster]:
    with KubernetesCluster(tmp_path_factory.mktemp("kubernetes")) as cluster:
        yield cluster


@pytest.fixture
def kubernetes(session_kubernetes: KubernetesCluster) -> KubernetesCluster:
    """The session's cluster, with all daemons running, no Job or pod, and one node of 4,096 MiB and 16 CPUs."""
    session_kubernetes.reset_state()
    return session_kubernetes


@pytest.fixture(scope="session")
def installed_binary(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The result of `cargo install`, with the `kerberos` feature. A test that uses it needs the mark `cargo`."""
    return install_binary(tmp_path_factory.mktemp("installation"))


@pytest.fixture
def start_gateway(tmp_path: Path) -> Iterator[Callable[..., Gateway]]:
    """Starts a gateway and waits until its clusters are active. Accepts `Gateway`'s arguments after `directory`."""
    gateways: list[Gateway] = []

    def start(*arguments: Any, **options: Any) -> Gateway:
        gateway = Gateway(tmp_path / f"gateway{len(gateways)}", *arguments, **options)
        gateways.append(gateway)
        gateway.start()
        gateway.wait_for_clusters()
        return gateway

    yield start

    for gateway in gateways:
        gateway.kill()
        print(gateway.read_log())  # pytest shows this output only if the test fails


@pytest.fixture
def start_replicas(tmp_path: Path) -> Iterator[Callable[..., list[Gateway]]]:
    """Starts one replica for each database URL, concurrently."""
    with open_replica_factory(tmp_path) as factory:
        yield factory


@pytest.fixture
def primary() -> Iterator[Postgres]:
    """A PostgreSQL server for one test, which may stop it."""
    with Postgres() as server:
        yield server


@pytest.fixture
def standby(primary: Postgres) -> Iterator[Standby]:
    """A streaming standby of `primary`."""
    with Standby(primary) as server:
        yield server


@pytest.fixture(scope="session")
def spark_home() -> Path:
    return install_spark()


@pytest.fixture(scope="session")
def client_jars() -> Path:
    """The directory of the jars of the `yarn` command, MapReduce and distributed shell."""
    return install_hadoop_clients()
