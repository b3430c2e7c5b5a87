"""A fake Mantis master that launches each job immediately, and records when it was submitted and finished."""

import json
import threading
import time
from dataclasses import dataclass
from typing import override

from mantis_master import ReplayMaster
from support import Json


@dataclass
class MantisJob:
    mantis_id: str
    submission: Json
    submit_time: float
    finish_time: float | None = None

    def build_view(self) -> Json:
        is_finished = self.finish_time is not None
        metadata = {
            "jobId": self.mantis_id,
            "user": self.submission["user"],
            "labels": self.submission["labels"],
            "state": "Completed" if is_finished else "Launched",
        }
        stage = self.submission["schedulingInfo"]["stages"]["1"]
        return {
            "jobMetadata": metadata,
            "stageMetadataList": [{"numWorkers": 1, "machineDefinition": stage["machineDefinition"]}],
            "workerMetadataList": [{"stageNum": 1, "reason": "Normal" if is_finished else None}],
        }


class FakeMaster(ReplayMaster):
    """Supports jobs of one worker. Unlike a real master, it caches no response."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._jobs: dict[str, MantisJob] = {}
        super().__init__({})

    def get_job(self, mantis_id: str) -> MantisJob:
        with self._lock:
            return self._jobs[mantis_id]

    def finish_job(self) -> None:
        """Finishes the only running job."""
        with self._lock:
            (job,) = self._list_running_jobs()
            job.finish_time = time.monotonic()

    @override
    def get_response(self, route: str, path: str, request_body: bytes) -> Json:
        with self._lock:
            body = self._handle_request(route, path, request_body)
        return {"status": 201 if route == "submit" else 200, "headers": {}, "body": body}

    def _handle_request(self, route: str, path: str, request_body: bytes) -> object:
        match route:
            case "master_info":
                return {}
            case "list_ids":
                return [job.mantis_id for job in self._list_running_jobs()]
            case "list":
                return {"list": [job.build_view() for job in self._list_running_jobs()]}
            case "search":
                # The driver ignores the jobs without the requested labels.
                return {"list": [job.build_view() for job in self._jobs.values()]}
            case "read":
                return self._jobs[path.rpartition("/")[2]].build_view()
            case "submit":
                submission = json.loads(request_body)
                job = MantisJob(f"{submission['name']}-{len(self._jobs) + 1}", submission, time.monotonic())
                self._jobs[job.mantis_id] = job
                return job.build_view()
            case _:
                raise NotImplementedError(f"the route {route} of {path}")

    def _list_running_jobs(self) -> list[MantisJob]:
        return [job for job in self._jobs.values() if job.finish_time is None]
