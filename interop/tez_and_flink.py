"""Tez and Flink, as programs of `HadoopClients`."""

import subprocess
from pathlib import Path

from hadoop_clients import ClientProcess, HadoopClients
from support import INTEROP_DIRECTORY, install_python_package
from yarn import build_hadoop_xml, get_java_home


def build_shuffle_site(jar_directory: Path) -> dict[str, object]:
    """Returns the settings of MapReduce's shuffle service, which Tez requires on each node."""
    service = "yarn.nodemanager.aux-services.mapreduce_shuffle"
    return {
        "mapreduce.shuffle.port": 0,
        "yarn.nodemanager.aux-services": "mapreduce_shuffle",
        f"{service}.classpath": f"{jar_directory}/*",
        # The NodeManager's own classpath has no MapReduce.
        f"{service}.system-classes": "-org.apache.hadoop.mapred.,-org.apache.hadoop.mapreduce.,java.,javax.,org.",
    }


def start_tez(clients: HadoopClients, example: str, *arguments: str | Path) -> ClientProcess:
    """Starts one of Tez's examples. The clients and the nodes must have the jars of the profile `tez`.

    The clients' user must be the operating system's, because Tez checks the owner of its staging directory.
    """
    tez_site = {
        "tez.ignore.lib.uris": "true",
        "tez.use.cluster.hadoop-libs": "true",
        "tez.staging-dir": clients.directory / "tez-staging",
        # The defaults select a second garbage collector.
        "tez.am.launch.cmd-opts": "-Xmx512m",
        "tez.task.launch.cmd-opts": "-Xmx512m",
    }
    (clients.config_directory / "tez-site.xml").write_text(build_hadoop_xml(tez_site))
    return clients.start_java("tez", "org.apache.tez.examples.ExampleDriver", example, *arguments)


def install_flink() -> Path:
    """Returns the directory that has Flink's `lib`."""
    return install_python_package("apache-flink-libraries==2.4.0") / "pyflink"


def start_flink(clients: HadoopClients, flink_home: Path, results_file: Path) -> ClientProcess:
    """Starts `flink run` for hadoop/FlinkJob.java, in application mode. It exits once the application is running."""
    directory = clients.directory / "flink"
    java_tools = get_java_home() / "bin"
    source_file = INTEROP_DIRECTORY / "hadoop/FlinkJob.java"
    jar = directory / "job.jar"
    compiler_options = ["-proc:none", "-cp", f"{flink_home}/lib/*", "-d", f"{directory}/classes"]
    subprocess.run([java_tools / "javac", *compiler_options, source_file], check=True)
    subprocess.run([java_tools / "jar", "cfe", jar, "FlinkJob", "-C", directory / "classes", "."], check=True)

    (directory / "config.yaml").write_text(f"""
jobmanager.memory.process.size: 1024m
taskmanager.memory.process.size: 1280m
yarn.staging-directory: {(directory / "staging").as_uri()}
env.java.opts.all: --add-opens=java.base/java.util=ALL-UNNAMED
""")
    classpath = f"{flink_home}/lib/*:{clients.config_directory}:{clients.jar_directory}/*"
    command: list[str | Path] = [java_tools / "java", "-Dlog4j2.level=INFO", "-cp", classpath]
    command += ["org.apache.flink.client.cli.CliFrontend", "run", "--target", "yarn-application", jar, results_file]
    return clients.start_program("flink", command, FLINK_CONF_DIR=str(directory), FLINK_LIB_DIR=f"{flink_home}/lib")
