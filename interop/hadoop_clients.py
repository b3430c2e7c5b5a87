"""Hadoop's unmodified client programs, and the clusters that can run their applications.

Containers read the jars and the staging directory from the local file system, so there is no HDFS.
"""

import re
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from spark import JVM_OPTIONS
from support import HOST, Process, wait_until
from yarn import LOG4J_PROPERTIES, YarnCluster, build_hadoop_xml, download_jars, get_classpath, get_java_home

FAST_START_OPTIONS = "-XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
# The last two sizes bound a JVM's virtual memory below the NodeManager's default limit.
CLIENT_JVM_OPTIONS = (
    f"{JVM_OPTIONS} {FAST_START_OPTIONS} -XX:-UsePerfData --add-opens=java.base/java.lang=ALL-UNNAMED"
    " -XX:CompressedClassSpaceSize=128m -XX:ReservedCodeCacheSize=64m"
)
YARN_COMMAND_CLASSES = {"application": "ApplicationCLI", "queue": "QueueCLI", "node": "NodeCLI"}
TIMEOUT_SECONDS = 600
SPARK_DRIVER_SCRIPT = """
import sys
from pyspark import SparkContext

with SparkContext() as context, open(sys.argv[1], "a") as results:
    print(context.parallelize(range(10), 1).sum(), file=results)
"""


def install_hadoop_clients(*maven_options: str) -> Path:
    """Returns the directory of the clients' jars. Also installs Java and the servers' jars."""
    get_java_home()
    get_classpath()
    return download_jars("".join(["hadoop-clients", *maven_options]), "clients.xml", *maven_options)


def create_cluster(
    directory: Path, name: str, jar_directory: Path, site: Mapping[str, object] = {}, jvm_options: Sequence[str] = ()
) -> YarnCluster:
    """Returns a cluster of 8 GiB with stock settings, whose node has the jars of `jar_directory` installed."""
    site = {"yarn.nodemanager.admin-env.JAVA_TOOL_OPTIONS": " ".join([CLIENT_JVM_OPTIONS, *jvm_options]), **site}
    jvm_options = [*FAST_START_OPTIONS.split(), *jvm_options]
    cluster = YarnCluster(directory, name, memory_mb=8192, stock=True, site=site, jvm_options=jvm_options)

    # The default of yarn.application.classpath names these variables and this directory.
    hadoop_home = directory / "hadoop"
    (hadoop_home / "share/hadoop").mkdir(parents=True)
    (hadoop_home / "share/hadoop/common").symlink_to(jar_directory)
    cluster.node_manager.environment = {
        **cluster.node_manager.environment,
        "HADOOP_COMMON_HOME": str(hadoop_home),
        "HADOOP_CONF_DIR": str(cluster.config_directory),
    }
    return cluster


class ClientProcess(Process):
    """One run of a client program."""

    def wait_for_application_id(self) -> str:
        """Returns the application's id, once the submission has returned."""
        pattern = re.compile(r"Submitted application (application_\d+_\d+)")
        wait_until(lambda: not self.is_running or pattern.search(self.read_log()), self._format_tail, TIMEOUT_SECONDS)
        match = pattern.search(self.read_log())
        assert match, self._format_tail()
        return match[1]

    def wait_for_exit(self) -> int:
        wait_until(lambda: not self.is_running, self._format_tail, TIMEOUT_SECONDS)
        assert self._process is not None
        return self._process.wait()

    def wait_for_success(self) -> str:
        """Returns the output."""
        exit_code = self.wait_for_exit()
        assert exit_code == 0, f"exit code {exit_code} of {self._format_tail()}"
        return self.read_log()

    def _format_tail(self) -> str:
        return f"{self.directory}, whose log ends with: {self.read_log()[-5000:]}"


class HadoopClients:
    """The client host of the user alice. `yarn_site` is its only configuration that names a ResourceManager."""

    def __init__(
        self,
        directory: Path,
        jar_directory: Path,
        yarn_site: str,
        core_site: Mapping[str, object] = {},
        environment: Mapping[str, str] = {"HADOOP_USER_NAME": "alice"},
    ) -> None:
        self.directory = directory
        self.jar_directory = jar_directory
        self.config_directory = directory / "conf"
        self._processes: list[ClientProcess] = []
        self._environment = {
            "HADOOP_CONF_DIR": str(self.config_directory),
            "JAVA_HOME": str(get_java_home()),
            "JAVA_TOOL_OPTIONS": CLIENT_JVM_OPTIONS,
            **environment,
        }

        mapred_site = {
            "mapreduce.framework.name": "yarn",
            "mapreduce.job.ubertask.enable": "true",  # tasks run in the ApplicationMaster, with no shuffle service
            "yarn.app.mapreduce.client.max-retries": 100,  # an ApplicationMaster may exit before YARN reports its result
            "mapreduce.client.completion.pollinterval": 500,
            "yarn.app.mapreduce.am.staging-dir": directory / "staging",
        }
        self.config_directory.mkdir(parents=True)
        for name, content in {
            "yarn-site.xml": yarn_site,
            "core-site.xml": build_hadoop_xml({"hadoop.tmp.dir": directory / "tmp", **core_site}),
            "mapred-site.xml": build_hadoop_xml(mapred_site),
            "log4j.properties": LOG4J_PROPERTIES,
        }.items():
            (self.config_directory / name).write_text(content)

    def start_program(self, name: str, command: Sequence[str | Path], **environment: str) -> ClientProcess:
        directory = self.directory / f"{len(self._processes)}-{name}"
        process = ClientProcess(command, directory, {**self._environment, **environment})
        self._processes.append(process)
        process.start()
        return process

    def start_java(self, name: str, *arguments: str | Path) -> ClientProcess:
        """`arguments` start with the main class. Distributed shell stages its files in `user.home`."""
        options = [f"-Duser.home={self.directory}", "-cp", f"{self.config_directory}:{self.jar_directory}/*"]
        return self.start_program(name, [get_java_home() / "bin/java", *options, *arguments])

    def start_yarn_command(self, command: str, *arguments: str) -> ClientProcess:
        """Starts the class that the script `yarn` starts for `command`."""
        if command == "application":
            arguments = (command, *arguments)
        return self.start_java("yarn", f"org.apache.hadoop.yarn.client.cli.{YARN_COMMAND_CLASSES[command]}", *arguments)

    def run_yarn_command(self, command: str, *arguments: str) -> str:
        return self.start_yarn_command(command, *arguments).wait_for_success()

    def start_mapreduce(self, example: str, *arguments: str | Path) -> ClientProcess:
        no_history_server = "-Dmapreduce.jobhistory.address="  # Hadoop ignores an empty value in a file
        return self.start_java(
            example, "org.apache.hadoop.examples.ExampleDriver", example, no_history_server, *arguments
        )

    def start_distributed_shell(self, command: str) -> ClientProcess:
        (jar,) = self.jar_directory.glob("hadoop-yarn-applications-distributedshell-*.jar")
        main_class = "org.apache.hadoop.yarn.applications.distributedshell.Client"
        options = ["-master_memory", "512", "-timeout", "-1"]
        return self.start_java("shell", main_class, "-jar", jar, *options, "-shell_command", command)

    def start_spark(self, spark_home: Path, deploy_mode: str, results_file: Path) -> ClientProcess:
        """Starts Spark's own `spark-submit`. Each run of the driver appends the line `45` to `results_file`."""
        script = self.directory / "driver.py"
        script.write_text(SPARK_DRIVER_SCRIPT)
        settings = {
            "driver.memory": "512m",
            "executor.memory": "512m",
            "executor.instances": 1,
            "pyspark.python": sys.executable,
            "ui.enabled": "false",
            "yarn.jars": f"local:{spark_home}/jars/*",
            "yarn.stagingDir": (self.directory / "spark-staging").as_uri(),
            **{f"{role}.SPARK_LOCAL_IP": HOST for role in ("executorEnv", "yarn.appMasterEnv")},
        }
        command: list[str | Path] = [spark_home / "bin/spark-submit", "--master", "yarn", "--deploy-mode", deploy_mode]
        command += [f"--conf=spark.{name}={value}" for name, value in settings.items()]
        command += [script, results_file]
        return self.start_program("spark", command, SPARK_HOME=str(spark_home), SPARK_LOCAL_IP=HOST)

    def kill_processes(self) -> None:
        for process in self._processes:
            process.kill()
