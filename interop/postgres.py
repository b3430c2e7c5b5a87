"""A private PostgreSQL server, a streaming standby, and PgBouncer."""

import contextlib
import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import psutil

from support import HOST, Process, allocate_port, install_packages, is_listening, wait_until

BIN_DIRECTORY = Path("/usr/lib/postgresql/15/bin")
PASSWORD = "hunter2"
# PostgreSQL does not run as root. Changing the user clears the parent-death signal, so that is set again.
SETPRIV_POSTGRES = ["setpriv", "--reuid=postgres", "--regid=postgres", "--clear-groups", "--pdeathsig=KILL"]
COMMAND_PREFIX = SETPRIV_POSTGRES if os.geteuid() == 0 else []


def install_postgres() -> None:
    if not (BIN_DIRECTORY / "initdb").exists():
        install_packages("postgresql-15")


class Postgres(Process):
    """The gateway logs in as the unprivileged role `gate`, with a password."""

    def __init__(self, settings: Mapping[str, str] = {}, files: Mapping[str, bytes] = {}) -> None:
        """`files` are written to the data directory, and replace any that initdb created."""
        install_postgres()
        self.port = allocate_port()
        self._database_counter = itertools.count()
        directory = Path(tempfile.mkdtemp(prefix="schedgate-postgres-"))
        self._set_permissions(directory)

        initdb = [f"{BIN_DIRECTORY}/initdb", "data", "-NE", "UTF8", "--locale=C.UTF-8", "-U", "postgres"]
        initdb += ["--auth-local=trust", "--auth-host=scram-sha-256"]
        subprocess.run([*COMMAND_PREFIX, *initdb], cwd=directory, stdout=subprocess.DEVNULL, check=True)
        for name, content in files.items():
            (directory / "data" / name).write_bytes(content)
            self._set_permissions(directory / "data" / name)

        settings = {"listen_addresses": HOST, "port": str(self.port), "max_connections": "200", **settings}
        options = [f"--{name}={value}" for name, value in settings.items()]
        super().__init__(
            [*COMMAND_PREFIX, BIN_DIRECTORY / "postgres", "-D", "data", "-k", directory, *options], directory
        )

    @staticmethod
    def _set_permissions(path: Path) -> None:
        path.chmod(0o700 if path.is_dir() else 0o600)
        if os.geteuid() == 0:
            shutil.chown(path, "postgres")

    def __enter__(self) -> Self:
        self.start()
        self.run_sql(f"CREATE ROLE gate LOGIN PASSWORD '{PASSWORD}'")
        return self

    def __exit__(self, *_: object) -> None:
        if self.is_running:
            self.stop(signal.SIGQUIT)
        shutil.rmtree(self.directory)

    def start(self) -> None:
        super().start()
        self.wait_until(lambda: "ready to accept connections" in self.read_log())

    def stop(self, signal_number: signal.Signals = signal.SIGINT) -> None:
        """SIGINT is a clean shutdown. After SIGQUIT, the next start performs crash recovery."""
        self.send_signal(signal_number)
        wait_until(lambda: not self.is_running, "PostgreSQL to stop")

    @contextlib.contextmanager
    def suspend_processes(self) -> Iterator[None]:
        assert self._process is not None
        server = psutil.Process(self._process.pid)
        server.suspend()
        children = server.children()
        try:
            for child in children:
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.suspend()
            yield
        finally:
            for process in [*children, server]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.resume()

    def run_client(self, program: str, *arguments: str) -> str:
        """Runs a PostgreSQL client program as the superuser."""
        connection_options = ["-h", str(self.directory), "-p", str(self.port), "-U", "postgres"]
        return subprocess.run(
            [BIN_DIRECTORY / program, *connection_options, *arguments], stdout=subprocess.PIPE, check=True, text=True
        ).stdout

    def run_sql(self, statement: str, url: str = "/postgres") -> str:
        return self.run_client("psql", "-XAtq", "-d", url.rpartition("/")[2], "-c", statement).strip()

    def create_database(self, options: str = "") -> str:
        """Creates an empty database, and returns its URL."""
        name = f"gate{next(self._database_counter)}"
        self.run_sql(f"CREATE DATABASE {name} OWNER gate {options}")
        return f"postgres://gate:{PASSWORD}@{HOST}:{self.port}/{name}"


class Standby(Postgres):
    """An asynchronous streaming standby of `primary`, created by pg_basebackup."""

    def __init__(self, primary: Postgres) -> None:
        super().__init__()
        self._primary = primary
        data_directory = self.directory / "data"
        shutil.rmtree(data_directory)
        primary.run_client(
            "pg_basebackup", "-D", str(data_directory), "--write-recovery-conf", "--checkpoint=fast", "-N"
        )
        for path in [data_directory, *data_directory.rglob("*")]:
            self._set_permissions(path)

    def __enter__(self) -> Self:
        Process.start(self)
        self.wait_until(
            lambda: "started streaming WAL" in self.read_log() and "ready to accept read-only" in self.read_log()
        )
        return self

    def add_to_url(self, primary_url: str) -> str:
        """Returns `primary_url` with this server as its second host."""
        return primary_url.replace(f":{self._primary.port}/", f":{self._primary.port},{HOST}:{self.port}/")

    def wait_for_replay(self) -> None:
        """Waits until the standby has replayed the primary's current WAL position."""
        lsn = self._primary.run_sql("SELECT pg_current_wal_flush_lsn()")
        wait_until(lambda: self.run_sql(f"SELECT pg_last_wal_replay_lsn() >= '{lsn}'") == "t", f"the replay of {lsn}")

    def stop_replication(self) -> None:
        """Replays the primary's current WAL, then disconnects from the primary."""
        self.wait_for_replay()
        self.run_sql("ALTER SYSTEM SET primary_conninfo = ''")
        self.run_sql("SELECT pg_reload_conf()")
        wait_until(
            lambda: self._primary.run_sql("SELECT count(*) FROM pg_stat_replication") == "0", "replication to stop"
        )

    def promote(self) -> None:
        assert self.run_sql("SELECT pg_promote()") == "t"


class PgBouncer(Process):
    """Debian's PgBouncer in front of `server`, with `settings` added to its defaults."""

    def __init__(self, server: Postgres, settings: Mapping[str, str]) -> None:
        install_packages("pgbouncer")
        self.port = allocate_port()
        self._server_port = server.port
        directory = server.directory / f"pgbouncer{self.port}"
        directory.mkdir()

        settings = {
            "listen_addr": HOST,
            "listen_port": str(self.port),
            "unix_socket_dir": "",
            "auth_type": "scram-sha-256",
            "auth_file": "users.txt",
            **settings,
        }
        lines = ["[databases]", f"* = host={HOST} port={server.port}", "[pgbouncer]"]
        lines += [f"{name} = {value}" for name, value in settings.items()]
        (directory / "pgbouncer.ini").write_text("\n".join(lines) + "\n")
        (directory / "users.txt").write_text(f'"gate" "{PASSWORD}"\n')
        super().__init__([*COMMAND_PREFIX, "/usr/sbin/pgbouncer", "pgbouncer.ini"], directory)

    def __enter__(self) -> Self:
        self.start()
        self.wait_until(lambda: is_listening(self.port))
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def rewrite_url(self, direct_url: str) -> str:
        return direct_url.replace(f":{self._server_port}/", f":{self.port}/")
