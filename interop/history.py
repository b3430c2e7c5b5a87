"""The responses that the clients of a replica set received, and a checker that compares them with the store."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from support import Json

ACTIVE_STATES = ("JOB_STATE_ASSIGNED", "JOB_STATE_SUBMITTED", "JOB_STATE_RUNNING")


@dataclass
class History:
    # Acknowledged writes.
    job_ids_by_request_id: dict[str, str] = field(default_factory=dict)
    policies_by_revision: dict[int, Json] = field(default_factory=dict)
    # One entry for each lease that an agent received. A request is not retried after its response.
    leased_job_ids: list[str] = field(default_factory=list)
    # The items that each watcher received, across all its connections.
    job_watches: list[list[Json]] = field(default_factory=list)
    policy_watches: list[list[Json]] = field(default_factory=list)
    # The final contents of the store. Events are sorted by cursor, and policies by revision.
    stored_jobs: list[Json] = field(default_factory=list)
    stored_events: list[Json] = field(default_factory=list)
    stored_policies: list[Json] = field(default_factory=list)

    def compute_peak_usage(self) -> Counter[str]:
        """Returns the maximum number of concurrently active jobs, by cluster id and by queue path."""
        scopes_by_job_id: dict[str, list[str]] = {}
        usage: Counter[str] = Counter()
        peak_usage: Counter[str] = Counter()

        for event in self.stored_events:
            job_id = event["jobId"]
            usage.subtract(scopes_by_job_id.pop(job_id, []))
            if event["state"] in ACTIVE_STATES:
                scopes_by_job_id[job_id] = [event["cluster"], event["queue"]]
                usage.update(scopes_by_job_id[job_id])
            peak_usage |= usage
        return peak_usage

    def find_violations(self, max_active_jobs: Mapping[str, int]) -> Iterator[str]:
        yield from self._find_job_violations()

        stored_by_revision = {int(policy["revision"]): policy for policy in self.stored_policies}
        for revision, policy in self.policies_by_revision.items():
            if stored_by_revision.get(revision) != policy:
                yield f"policy lost: {policy}"

        peak_usage = self.compute_peak_usage()
        for scope, limit in max_active_jobs.items():
            if peak_usage[scope] > limit:
                yield f"limit exceeded: {peak_usage[scope]} active jobs in {scope}, whose limit is {limit}"

        yield from _find_gaps(self.job_watches, self.stored_events, "cursor")
        yield from _find_gaps(self.policy_watches, self.stored_policies, "revision")

    def _find_job_violations(self) -> Iterator[str]:
        acknowledged = self.job_ids_by_request_id.items()
        stored = {(job["requestId"], job["id"]) for job in self.stored_jobs}
        for submission in acknowledged - stored:
            yield f"job lost: {submission}"
        for submission in stored - acknowledged:
            yield f"job duplicated: {submission}"

        for job in self.stored_jobs:
            if job["state"] != "JOB_STATE_SUCCEEDED":
                yield f"final state lost: {job}"

        for job_id, lease_count in Counter(self.leased_job_ids).items():
            if lease_count > 1:
                yield f"job leased twice: {job_id}"


def _find_gaps(watches: list[list[Json]], stored_items: list[Json], sequence_field: str) -> Iterator[str]:
    sequence_numbers = [int(item[sequence_field]) for item in stored_items]
    if sequence_numbers != list(range(1, len(stored_items) + 1)):
        yield f"gap in the store: by {sequence_field}"

    for received_items in watches:
        if received_items != stored_items:
            yield f"gap in a watch: {len(received_items)} of {len(stored_items)} items by {sequence_field}"
