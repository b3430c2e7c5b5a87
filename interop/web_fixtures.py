"""A pytest plugin with the fixtures of the browser tests."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import pytest
from playwright.sync_api import Browser, BrowserContext, ConsoleMessage, Page, Request

from chromium import launch_chromium
from gateway import Gateway
from web_support import CLUSTERS, QUEUES, build_report, build_task_job, prefix_scheduler_keys, set_weights


class Fleet(Gateway):
    job_ids: dict[str, str]


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser: Browser) -> Iterator[Callable[..., Page]]:
    """A page factory. Fails the test on a script error, a content security policy violation or an external request."""
    contexts: list[BrowserContext] = []
    errors: list[object] = []

    def record_external_request(request: Request) -> None:
        if not re.match(r"https?://127\.0\.0\.1:", request.url):
            errors.append(request)

    def record_console_message(message: ConsoleMessage) -> None:
        # Chromium logs every HTTP error status, and the tests cause some deliberately.
        if not message.text.startswith("Failed to load resource"):
            errors.append(message.text)

    def create_page(**options: Any) -> Page:
        options.setdefault("viewport", {"width": 1280, "height": 720})
        context = browser.new_context(**options)
        contexts.append(context)

        page = context.new_page()
        page.set_default_timeout(30_000)
        page.on("pageerror", errors.append)
        page.on("request", record_external_request)
        page.on("console", record_console_message)
        return page

    yield create_page

    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def page(open_page: Callable[..., Page]) -> Page:
    return open_page()


@pytest.fixture(scope="module")
def fleet(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Fleet]:
    """A gateway with running and pending jobs, which tests must not modify. `job_ids` maps job names to ids."""
    gateway = Fleet(
        tmp_path_factory.mktemp("fleet"), CLUSTERS, queues=prefix_scheduler_keys(QUEUES), settings={"lease": "1h"}
    )
    gateway.start()

    set_weights(gateway, "root.etl", "Start even", east=1, west=1)
    set_weights(gateway, "root.etl", "West is being upgraded", east=3, west=1)
    gateway.call("PolicyService/SetPolicy", policy={"queue": "*", "type": "uniform"})

    jobs = [
        build_task_job("ingest-clicks", "alice", "etl", 320, cluster="east", labels={"team": "web"}),
        build_task_job("compact", "bob", "etl", 30, cluster="east"),
        build_task_job("backfill", "alice", "etl", 150),
        build_task_job("funnel", "carol", "adhoc", 190, cluster="east"),
        build_task_job("weekly", "dave", "reports", 70, cluster="west"),
        build_task_job("features", "erin", "ml", 110, cluster="west"),
        build_task_job("train", "erin", "ml", 50, partition="gpu"),
    ]
    gateway.job_ids = {job["name"]: gateway.submit_job(job) for job in jobs}

    leases = gateway.call("LeaseService/LeaseJobs", cluster="east", request_id="1")["leases"]
    reports = [build_report(lease, "JOB_STATE_RUNNING") for lease in leases]
    gateway.call("LeaseService/ReportJobs", reports=reports)

    gateway.call("QueueService/PauseQueue", path="root.default", reason="Moving to etl")
    partitions = [
        {"capacity": {"memory_mb": 102400, "vcores": 20}, "outside_use": {"memory_mb": 25600}, "partition": "ssd"}
    ]
    gateway.call("ClusterService/ReportCluster", cluster={"id": "spare", "partitions": partitions})
    gateway.call("ClusterService/CordonCluster", id="spare", reason="Kernel upgrade")

    yield gateway
    gateway.kill()
