"""Runs a pod's first container as a local process group, for the stub kubelet."""

import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

from support import HOST, Json

MAX_TERMINATION_MESSAGE_BYTES = 2048


def expand_variables(text: str, variables: dict[str, str]) -> str:
    """Replaces `$$` with `$`, and `$(NAME)` with its value if `variables` has NAME, as the kubelet does."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)", lambda match: "$" if match[1] is None else variables.get(match[1], match[0]), text
    )


def resolve_field_path(pod: Json, field_path: str) -> str:
    """Returns the value of a downward API path, such as `metadata.name` or `metadata.labels['key']`."""
    if match := re.fullmatch(r"metadata\.(labels|annotations)\['(.*)'\]", field_path):
        return str(pod["metadata"].get(match[1], {}).get(match[2], ""))

    section, _, key = field_path.partition(".")
    return HOST if key in ("podIP", "hostIP") else str(pod.get(section, {}).get(key, ""))


def build_environment(pod: Json) -> dict[str, str]:
    variables: dict[str, str] = {}
    for entry in pod["spec"]["containers"][0].get("env", []):
        if reference := entry.get("valueFrom", {}).get("fieldRef"):
            variables[entry["name"]] = resolve_field_path(pod, reference["fieldPath"])
        else:
            variables[entry["name"]] = expand_variables(entry.get("value", ""), variables)
    return variables


def format_current_time() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())


class Container:
    """The process is killed when the thread that created it exits."""

    def __init__(self, pod: Json, directory: Path) -> None:
        """Starts the process, with its output in `directory`/log. Raises `OSError` if it cannot start."""
        self._spec = pod["spec"]["containers"][0]
        self._log_file = directory / "log"
        self.start_time = format_current_time()

        variables = build_environment(pod)
        environment = {"PATH": os.environ["PATH"], "HOSTNAME": pod["metadata"]["name"], **variables}
        command = [
            expand_variables(word, variables) for word in self._spec.get("command", []) + self._spec.get("args", [])
        ]
        if not command or not shutil.which(command[0], path=environment["PATH"]):
            raise FileNotFoundError(f"exec: {command[:1]}: executable file not found in $PATH")

        with self._log_file.open("ab") as log:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", "--", *command],
                cwd=self._spec.get("workingDir", directory),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def is_running(self) -> bool:
        # WNOWAIT does not reap the process, so that its process group id is not reused before `kill`.
        return os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def terminate(self) -> None:
        os.kill(self._process.pid, signal.SIGTERM)

    def kill(self) -> Json:
        """Kills the group's remaining processes, and returns the container's `terminated` state."""
        os.killpg(self._process.pid, signal.SIGKILL)
        return_code = self._process.wait()
        exit_code = 128 - return_code if return_code < 0 else return_code

        state = {
            "exitCode": exit_code,
            "reason": "Error" if exit_code else "Completed",
            "startedAt": self.start_time,
            "finishedAt": format_current_time(),
        }
        if exit_code and self._spec.get("terminationMessagePolicy") == "FallbackToLogsOnError":
            state["message"] = self._log_file.read_bytes()[-MAX_TERMINATION_MESSAGE_BYTES:].decode(errors="replace")
        return state
