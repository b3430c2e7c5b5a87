"""Installs PySpark, which has a complete Spark distribution."""

from pathlib import Path

from support import install_python_package

JVM_OPTIONS = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -Djava.net.preferIPv4Stack=true"


def install_spark() -> Path:
    """Returns the value of SPARK_HOME."""
    return install_python_package("pyspark==4.3.0") / "pyspark"
