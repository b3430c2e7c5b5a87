"""Injects twenty faults into three replicas under load. Reports each write outage's duration, but asserts none."""

import contextlib
import copy
import itertools
import random
import signal
import statistics
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from enum import StrEnum
from typing import NamedTuple

import grpc
from google.protobuf import descriptor_pool, json_format, message_factory
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from history import History
from postgres import Postgres
from replicas import MAX_ACTIVE_JOBS, build_task_job, sort_leader_first, try_call
from support import wait_until


class Fault(StrEnum):
    KILL_LEADER = "kill -9 of the leader"
    SUSPEND_LEADER = "SIGSTOP of the leader"
    TERMINATE_LEADER = "SIGTERM of the leader"
    KILL_FOLLOWER = "kill -9 of a follower"
    CRASH_POSTGRES = "crash of PostgreSQL"
    RESTART_POSTGRES = "restart of PostgreSQL"


class WatchRpc(NamedTuple):
    method_name: str
    items_field: str
    sequence_field: str
    resume_field: str


LEADER_FAULTS = [Fault.KILL_LEADER, Fault.SUSPEND_LEADER, Fault.TERMINATE_LEADER]
FAULT_SEQUENCE = [
    *LEADER_FAULTS,
    Fault.CRASH_POSTGRES,
    *LEADER_FAULTS,
    Fault.RESTART_POSTGRES,
    Fault.KILL_LEADER,
    Fault.KILL_FOLLOWER,
] * 2
WATCH_JOBS = WatchRpc("JobService.WatchJobs", "events", "cursor", "cursor")
WATCH_POLICIES = WatchRpc("PolicyService.WatchPolicies", "policies", "revision", "after_revision")
POLICY_QUEUES = ["root.etl", "root.web", "*"]
MAX_UNFINISHED_JOBS = 40
CHANNEL_OPTIONS = [("grpc.enable_http_proxy", 0)]


class LoadGenerator:
    """Clients that send each request to a random replica, and retry it until they receive a response."""

    def __init__(self, gateways):
        self.gateways = gateways
        self.history = History(job_watches=[[], []], policy_watches=[[]])
        self.is_writing = True
        self.is_running = True
        self.finished_job_count = 0
        self.writer_futures = []
        self.consumer_futures = []
        self._counter = itertools.count()
        self._lock = threading.Lock()

        with grpc.insecure_channel(gateways[0].address, CHANNEL_OPTIONS) as channel:
            pool = descriptor_pool.DescriptorPool(ProtoReflectionDescriptorDatabase(channel))
            self._methods = {
                rpc: pool.FindMethodByName(f"schedgate.v1.{rpc.method_name}") for rpc in (WATCH_JOBS, WATCH_POLICIES)
            }

    def start_clients(self, executor):
        self.writer_futures.append(executor.submit(self._write_policies))
        for user in "ana", "bo", "cy":
            self.writer_futures.append(executor.submit(self._submit_jobs, user))

        for cluster_id in ["east", "west"] * 2:
            self.consumer_futures.append(executor.submit(self._run_agent, cluster_id))
        for received_events in self.history.job_watches:
            self.consumer_futures.append(executor.submit(self._run_watcher, WATCH_JOBS, received_events))
        for received_policies in self.history.policy_watches:
            self.consumer_futures.append(executor.submit(self._run_watcher, WATCH_POLICIES, received_policies))

    def stop_writers(self):
        self.is_writing = False
        for future in self.writer_futures:
            future.result()

    def wait_until(self, condition, description):
        """Also raises the exception of any client that has failed."""

        def poll():
            for future in self.writer_futures + self.consumer_futures:
                if future.done():
                    future.result()
            return condition()

        wait_until(poll, description)

    def wait_for_finished_jobs(self, job_count):
        self.wait_until(lambda: self.finished_job_count >= job_count, f"{job_count} jobs to finish")

    def have_watchers_received_all_items(self):
        history = self.history
        has_all_events = all(len(events) >= len(history.stored_events) for events in history.job_watches)
        has_all_policies = all(len(policies) >= len(history.stored_policies) for policies in history.policy_watches)
        return has_all_events and has_all_policies

    def try_set_policy(self, gateway):
        policy = {
            "queue": random.choice(POLICY_QUEUES),
            "type": "uniform",
            "comment": f"write {next(self._counter)}",
            "params": f"{next(self._counter):08}",
        }
        response = try_call(gateway, "PolicyService/SetPolicy", policy=policy)
        if response:
            self.history.policies_by_revision[int(response["policy"]["revision"])] = response["policy"]
        return response

    def read_store(self):
        history = self.history
        history.stored_jobs = list(self._list_all("JobService/ListJobs", "jobs"))

        events = []
        for job in history.stored_jobs:
            events += self._call("JobService/GetJob", id=job["id"])["events"]
        history.stored_events = sorted(events, key=lambda event: int(event["cursor"]))

        policies = []
        for queue in POLICY_QUEUES:
            policies += self._list_all("PolicyService/ListPolicyRevisions", "revisions", queue=queue)
        history.stored_policies = sorted(policies, key=lambda policy: int(policy["revision"]))

    def _call(self, rpc, **fields):
        while (response := try_call(random.choice(self.gateways), rpc, **fields)) is None:
            assert self.is_running, f"the test finished before {rpc} succeeded"
            time.sleep(0.02)
        return response

    def _list_all(self, rpc, items_field, **fields):
        page = {"nextPageToken": ""}
        while "nextPageToken" in page:
            page = self._call(rpc, page_token=page["nextPageToken"], **fields)
            yield from page.get(items_field, [])

    def _submit_jobs(self, user):
        job_ids = self.history.job_ids_by_request_id
        while self.is_writing:
            if len(job_ids) < self.finished_job_count + MAX_UNFINISHED_JOBS:
                request_id = f"job-{next(self._counter)}"
                job = build_task_job(random.choice(["etl", *["web"] * 4]), user=user)
                response = self._call("JobService/SubmitJob", job=job, request_id=request_id)
                job_ids[request_id] = response["job"]["id"]
            time.sleep(0.04)

    def _write_policies(self):
        while self.is_writing:
            self.try_set_policy(random.choice(self.gateways))
            time.sleep(0.1)

    def _run_agent(self, cluster_id):
        while self.is_running:
            request_id = f"lease-{next(self._counter)}"
            request = {"cluster": cluster_id, "request_id": request_id, "max_jobs": 2, "wait": "0.5s"}
            leases = self._call("LeaseService/LeaseJobs", **request).get("leases", [])
            if not leases:
                continue

            self.history.leased_job_ids.extend([lease["job"]["id"] for lease in leases])
            for state in "JOB_STATE_RUNNING", "JOB_STATE_SUCCEEDED":
                self._report_state(leases, state)
                time.sleep(0.04)
            with self._lock:
                self.finished_job_count += len(leases)

    def _report_state(self, leases, state):
        reports = [{"job_id": lease["job"]["id"], "token": lease["token"], "state": state} for lease in leases]
        while True:
            results = self._call("LeaseService/ReportJobs", reports=reports)["results"]
            error_codes = [result.get("refusal", {}).get("code") for result in results]
            if grpc.StatusCode.UNAVAILABLE.value[0] not in error_codes:
                break
        assert [result.get("state") for result in results] == [state] * len(leases), results

    def _run_watcher(self, rpc, received_items):
        """Reconnects to a random replica every two seconds, and resumes after the last received item."""
        method = self._methods[rpc]
        request_class = message_factory.GetMessageClass(method.input_type)
        response_class = message_factory.GetMessageClass(method.output_type)
        path = f"/{method.containing_service.full_name}/{method.name}"

        while self.is_running:
            last_sequence_number = int(received_items[-1][rpc.sequence_field]) if received_items else 0
            request = request_class(**{rpc.resume_field: last_sequence_number})

            with grpc.insecure_channel(random.choice(self.gateways).address, CHANNEL_OPTIONS) as channel:
                open_stream = channel.unary_stream(path, request_class.SerializeToString, response_class.FromString)
                try:
                    for response in open_stream(request, timeout=2):
                        received_items.extend(json_format.MessageToDict(response).get(rpc.items_field, []))
                except grpc.RpcError as error:
                    assert error.code().name in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "CANCELLED"), error
                    time.sleep(0.05)


def inject_fault(fault, postgres, load, outage_durations):
    """Injects `fault`, records the seconds until a write succeeds, and restores the affected process."""
    leader, *followers = sort_leader_first(load.gateways)

    @contextlib.contextmanager
    def measure_write_outage(gateways):
        start_time = time.monotonic()
        yield
        wait_until(lambda: load.try_set_policy(random.choice(gateways)), f"a write after {fault}")
        outage_durations[fault].append(time.monotonic() - start_time)

    match fault:
        case Fault.KILL_LEADER:
            with measure_write_outage(followers):
                leader.kill()
            leader.start()
        case Fault.TERMINATE_LEADER:
            with measure_write_outage(followers):
                leader.send_signal(signal.SIGTERM)
                sort_leader_first(followers)  # until it resigns, the old leader could still commit the write
            wait_until(lambda: not leader.is_running, "the leader to exit")
            leader.start()
        case Fault.SUSPEND_LEADER:
            with measure_write_outage(followers):
                leader.send_signal(signal.SIGSTOP)
                sort_leader_first(followers)
            leader.send_signal(signal.SIGCONT)
        case Fault.KILL_FOLLOWER:
            with measure_write_outage([leader]):
                followers[0].kill()
            followers[0].start()
        case Fault.CRASH_POSTGRES | Fault.RESTART_POSTGRES:
            postgres.stop(signal.SIGQUIT if fault == Fault.CRASH_POSTGRES else signal.SIGINT)
            with measure_write_outage(load.gateways):
                postgres.start()


def print_summary(history, outage_durations):
    job_count = len(history.job_ids_by_request_id)
    print(f"\n{job_count} jobs, {len(history.stored_events)} events, {len(history.policies_by_revision)} policies")
    for fault, durations in outage_durations.items():
        median = statistics.median(durations)
        print(f"write outage after {fault}: median {median:.2f} s, maximum {max(durations):.2f} s of {len(durations)}")


def assert_checker_detects_violations(valid_history):
    @contextlib.contextmanager
    def expect_violation(prefix):
        corrupted_history = copy.deepcopy(valid_history)
        yield corrupted_history
        violations = corrupted_history.find_violations(MAX_ACTIVE_JOBS)
        assert any(violation.startswith(prefix) for violation in violations), prefix

    with expect_violation("job lost") as history:
        history.stored_jobs.pop()
    with expect_violation("job duplicated") as history:
        history.stored_jobs.append({**history.stored_jobs[0], "id": "duplicate"})
    with expect_violation("policy lost") as history:
        history.stored_policies[min(history.policies_by_revision) - 1]["comment"] = "other"
    with expect_violation("job leased twice") as history:
        history.leased_job_ids.append(history.leased_job_ids[0])
    with expect_violation("limit exceeded") as history:
        for event in history.stored_events:
            event["cluster"] = "east"
    with expect_violation("gap in a watch") as history:
        history.job_watches[0].pop(7)
    with expect_violation("gap in a watch") as history:
        history.policy_watches[0].insert(0, history.policy_watches[0][0])


def test_three_replicas_preserve_writes_and_limits_through_twenty_faults(start_replicas, capsys):
    outage_durations = defaultdict(list)

    # The gateway must enable synchronous commits for its own sessions.
    with Postgres({"synchronous_commit": "off"}) as postgres, ThreadPoolExecutor(16) as executor:
        load = LoadGenerator(start_replicas(*[postgres.create_database()] * 3, settings={"lease": "1h"}))
        history = load.history
        load.start_clients(executor)
        try:
            for fault in FAULT_SEQUENCE:
                load.wait_for_finished_jobs(load.finished_job_count + MAX_UNFINISHED_JOBS)
                inject_fault(fault, postgres, load, outage_durations)
            load.stop_writers()

            # Timeouts are suppressed, because `find_violations` reports the missing items.
            with contextlib.suppress(AssertionError):
                load.wait_for_finished_jobs(len(history.job_ids_by_request_id))
            load.read_store()
            with contextlib.suppress(AssertionError):
                load.wait_until(load.have_watchers_received_all_items, "the watchers to receive all items")
            assert not [future.exception() for future in load.consumer_futures if future.done()]
        finally:
            load.is_writing = False
            load.is_running = False
            for gateway in load.gateways:
                gateway.kill()

    with capsys.disabled():
        print_summary(history, outage_durations)

    assert list(history.find_violations(MAX_ACTIVE_JOBS)) == []
    peak_usage = history.compute_peak_usage()
    assert {scope: peak_usage[scope] for scope in MAX_ACTIVE_JOBS} == MAX_ACTIVE_JOBS, "the load must reach every limit"
    assert_checker_detects_violations(history)
