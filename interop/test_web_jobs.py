"""Tests the console's job list and job view."""

import re

import pytest
from playwright.sync_api import expect

from gateway import Gateway
from jobs import build_yarn_job
from web_support import (
    CLUSTERS,
    INJECTION_STRINGS,
    build_task_job,
    confirm_action,
    find_field,
    find_row,
    find_section,
    finish_attempt,
    open_dialog,
    open_view,
    prefix_scheduler_keys,
    refresh_view,
    start_with_tokens,
)


def test_job_view_shows_pending_reason_and_timeline(page, fleet):
    open_view(page, fleet, "jobs?queue=etl&state=queued")
    page.get_by_role("link", name="backfill").click()
    explanation = fleet.call("JobService/ExplainJob", id=fleet.job_ids["backfill"])
    expect(page.locator("main section").first).to_contain_text(explanation["summary"])
    expect(
        page.get_by_role("row").filter(has=page.locator(".badge.warning", has_text="exceeded")).first
    ).to_contain_text("user limit")
    find_row(page, "alice").get_by_role("link", name="320 GiB").click()
    expect(page.locator("td.primary-column")).to_have_text(["ingest-clicks"])

    open_view(page, fleet, f"job?id={fleet.job_ids['compact']}")
    expect(page.locator(".timeline .badge")).to_have_text(["queued", "assigned", "submitted", "running"])
    expect(page.locator(".timeline .badge")).to_have_class(["badge warning", "badge info", "badge info", "badge info"])


def test_pending_job_lists_its_victims(page, tmp_path, request):
    queues = {"root.queues": "a,b", "root.a.capacity": 50, "root.b.capacity": 50, "user-limit-factor": 2}
    queues = {**prefix_scheduler_keys(queues), "schedgate.root.b.preemptible": "true"}
    clusters = [{"id": "east", "capacity": "memory=2g, vcores=2"}]
    gateway = Gateway(tmp_path, clusters, queues=queues, settings={"lease": "1h"})
    request.addfinalizer(gateway.kill)
    gateway.start()

    _, victim_id = (gateway.submit_job(build_task_job(name, "bob", "b")) for name in ["older", "newer"])
    gateway.call("LeaseService/LeaseJobs", cluster="east", request_id="1")
    job_id = gateway.submit_job(build_task_job("guaranteed", "alice", "a"))
    gateway.wait_until(lambda: gateway.get_job(victim_id).get("stopping"))

    open_view(page, gateway, f"job?id={job_id}")
    cells = find_row(page, victim_id).get_by_role("cell")
    expect(cells).to_have_text([victim_id, "bob", "root.b", "east", "0", re.compile("1.GiB"), "yes"])


def test_user_limit_matches_queue_view_and_explains_its_rules(page, start_gateway):
    queues = {
        "root.queues": "a,b",
        "root.a.capacity": 10,
        "root.b.capacity": 90,
        "root.a.user-limit-factor": 3,
    }
    gateway = start_gateway([{"id": "east", "capacity": "memory=80g, vcores=80"}], queues=prefix_scheduler_keys(queues))
    gateway.call("QueueService/PauseQueue", path="a")
    stages = [{"instances": 1, "resources_text": "memory=4g, vcores=1"}]
    job_id = gateway.submit_job(build_task_job("single", "alice", "a", stages=stages))
    limit_gib = int(gateway.call("QueueService/GetUserLimit", queue="a", user="alice")["limit"]["memoryMb"]) // 1024
    assert limit_gib < 24

    open_view(page, gateway, "queue?path=a")
    expect(find_row(page, "alice")).to_contain_text(f"0 of {limit_gib} GiB")

    open_view(page, gateway, f"job?id={job_id}")
    cells = find_row(page, "alice").get_by_role("cell")
    expect(cells.nth(2)).to_have_text(f"{limit_gib} GiB 24 GiB for this job")
    expect(cells.nth(4)).to_have_text("4 GiB, 1 vcore none counted")
    expect(page.locator(".rules li")).to_contain_text(["alice has no usage in this queue", "last container may exceed"])


def test_failed_job_shows_cause_then_attempts_then_output(page, start_gateway):
    gateway = start_gateway(CLUSTERS[:1])
    job_id = gateway.submit_job(build_task_job("load", "alice", "default", retry={"max_attempts": 2}))
    finish_attempt(gateway, "FAILED", "\x1b[1;31mfirst\x1b[0m é", exit_code=137, end_reason="END_REASON_OUT_OF_MEMORY")
    finish_attempt(gateway, "FAILED", INJECTION_STRINGS[0], exit_code=3, message="no such table")

    open_view(page, gateway, f"job?id={job_id}")
    expect(page.locator("main h2")).to_have_text(["Why it failed", "Attempts", "Output", "Details", "Timeline"])
    expect(find_section(page, "Why it failed")).to_contain_text(
        re.compile("It failed on east: exit code 3no such table")
    )
    expect(find_section(page, "Attempts").locator("tbody tr")).to_have_text(
        [
            re.compile("^1 of 2failed, retriedeast.*out of memory, exit code 137$"),
            re.compile("^2 of 2failedeast.*code 3$"),
        ]
    )
    expect(page.get_by_label("Output text")).to_have_text(INJECTION_STRINGS[0])

    page.get_by_role("button", name="Attempt 1").click()
    expect(page.get_by_label("Output text")).to_have_text("first é")


@pytest.mark.parametrize(("reason", "expected"), [("wrong input", ": wrong input"), ("", ", with no reason given.")])
def test_cancelled_job_does_not_repeat_its_state(page, start_gateway, reason, expected):
    gateway = start_gateway()
    job_id = gateway.submit_job(build_task_job("load", "alice", "default"))
    gateway.call("JobService/CancelJob", id=job_id, reason=reason)

    open_view(page, gateway, f"job?id={job_id}")
    expect(page.locator(".notice")).to_have_text(f"It was cancelled{expected}")
    expect(page.locator(".timeline li").last.locator("p")).to_have_text([reason] if reason else [])
    assert gateway.call("JobService/ExplainJob", id=job_id)["summary"].count("cancelled") == 1


def test_private_text_is_shown_to_owner_and_marked_hidden_for_others(open_page, start_gateway, tmp_path):
    gateway, tokens = start_with_tokens(start_gateway, tmp_path)
    diagnostics = f"Traceback:\n    password=hunter2\n{INJECTION_STRINGS[0]}\n{'x' * 500}"
    job_id = gateway.submit_job(build_task_job("payroll", "alice", "default", task={"command": ["pay", "hunter2"]}))
    finish_attempt(gateway, "FAILED", "output hunter2", message=diagnostics)

    def open_job_view(user):
        page = open_page(extra_http_headers={"Authorization": f"Bearer {tokens[user]}"})
        open_view(page, gateway, f"job?id={job_id}")
        expect(page.locator(".heading .badge")).to_have_text("failed")
        return page

    owner_page = open_job_view("alice")
    # Unlike `to_have_text`, `inner_text` returns the whitespace as it is rendered.
    assert find_section(owner_page, "Why it failed").locator("pre").inner_text() == diagnostics
    assert owner_page.locator(".timeline li").last.locator("pre").inner_text() == diagnostics
    expect(owner_page.locator("#definition")).to_contain_text("hunter2")
    expect(owner_page.locator("main img")).to_have_count(0)
    assert owner_page.locator("html").evaluate("root => root.scrollWidth <= root.clientWidth")

    other_page = open_job_view("bob")
    expect(other_page.locator("#definition")).to_contain_text('"task": "hidden')
    expect(find_section(other_page, "Output")).to_contain_text("The output is hidden")
    assert "hunter2" not in other_page.content()


def test_tracking_url_is_link_only_for_http_schemes(page, fleet):
    """Jobs on lease clusters have no tracking URL, so the test adds one to the GetJob response."""
    response = fleet.call("JobService/GetJob", id=fleet.job_ids["compact"])
    page.route("**/GetJob", lambda route: route.fulfill(json=response))
    open_view(page, fleet, f"job?id={fleet.job_ids['compact']}")

    expected_anchor_counts = {
        "http://127.0.0.1/app": 1,
        "HTTPS://127.0.0.1/app": 1,
        "javascript:alert(1)//http://": 0,
        " javascript:alert(1)": 0,
        "data:text/html,x": 0,
    }
    for link, expected_count in expected_anchor_counts.items():
        response["job"]["link"] = link
        refresh_view(page)
        expect(find_field(page, "Tracking URL")).to_have_text(link)
        expect(find_field(page, "Tracking URL").locator("a")).to_have_count(expected_count)


@pytest.mark.parametrize(
    ("query", "expected_names"),
    [
        ("queue=analytics", ["weekly", "funnel"]),
        ("user=alice&state=released", ["ingest-clicks"]),
        ("cluster=west&queue=root.ml", ["features"]),
        ("name=compact", ["compact"]),
        ("labels=team%3Dweb", ["ingest-clicks"]),
    ],
)
def test_job_list_applies_filters_from_url(page, fleet, query, expected_names):
    open_view(page, fleet, f"jobs?{query}")
    expect(page.locator("td.primary-column")).to_have_text(expected_names)


def test_show_button_reloads_list_with_unchanged_filter(page, start_gateway):
    gateway = start_gateway()
    page.clock.install()
    open_view(page, gateway, "jobs?user=zoe")
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 3600)  # so that no live update can show the job
    refresh_view(page)
    expect(page.locator("main")).to_contain_text("No job matches")

    gateway.submit_job(build_task_job("first", "zoe", "default"))
    page.get_by_role("button", name="Show").click()
    expect(page.locator("td.primary-column")).to_have_text(["first"])


def test_label_filter_accepts_commas_and_quotes(page, start_gateway):
    gateway = start_gateway()
    values = {"short": "a", "comma": "a,b", "pair": "a,env=prod", "quoted": '"a" '}
    for name, value in values.items():
        gateway.submit_job(build_task_job(name, "alice", "default", labels={"tags": value, "env": "prod"}))

    open_view(page, gateway, "jobs")
    for text, expected_name in [
        ("tags=a,b", "comma"),
        ("tags=a,env=prod", "short"),
        ('tags="a,env=prod"', "pair"),
        ("env = prod, tags = a,b", "comma"),
        (r'tags="\"a\" ", env=prod', "quoted"),
    ]:
        page.get_by_label("Labels").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("td.primary-column")).to_have_text([expected_name])


def test_job_list_has_total_and_returns_to_newer_pages(page, start_gateway):
    gateway = start_gateway()
    jobs = [build_task_job(f"job{index}", "alice", "default") for index in range(120)]
    gateway.call("JobService/SubmitJobs", requests=[{"job": job} for job in jobs])
    gateway.submit_job(build_task_job("other", "bob", "default"))

    open_view(page, gateway, "jobs?user=alice")
    for button, newest, oldest in [("Older", 69, 20), ("Older", 19, 0), ("Newer", 69, 20), ("Newest", 119, 70)]:
        page.get_by_role("link", name=button, exact=True).click()
        expect(page.locator("td.primary-column")).to_have_text(
            [f"job{index}" for index in range(newest, oldest - 1, -1)]
        )
        expect(page.locator(".heading")).to_have_text("Jobs120 jobs")


def test_job_list_continues_after_empty_pages(page, start_gateway):
    gateway = start_gateway()
    gateway.submit_job(build_task_job("match", "alice", "default", labels={"team": "etl"}))
    jobs = [
        build_task_job("other", "alice", "default"),
        build_task_job("other", "bob", "default", labels={"team": "etl"}),
    ]
    for _ in range(5):
        gateway.call("JobService/SubmitJobs", requests=[{"job": job} for job in jobs] * 500)
    assert "jobs" not in gateway.call("JobService/ListJobs", user="alice", labels={"team": "etl"})

    open_view(page, gateway, "jobs?user=alice&labels=team%3Detl")

    expect(page.locator("td.primary-column")).to_have_text(["match"])


def test_job_view_updates_after_a_failure_on_yarn_and_resubmits_it(page, start_gateway, east, tmp_path):
    gateway = start_gateway([east.build_settings()])
    marker = tmp_path / "marker"
    job_id = gateway.submit_job(build_yarn_job(f"test -e {marker} || exit 7"))
    open_view(page, gateway, f"job?id={job_id}")

    job = gateway.wait_for_state(job_id, "FAILED")
    expect(find_section(page, "Why it failed")).to_contain_text(re.compile("It failed on east: .*7"))
    expect(find_field(page, "External id")).to_have_text(job["externalId"])
    expect(find_field(page, "Tracking URL").get_by_role("link")).to_have_attribute("href", job["link"])

    marker.touch()
    confirm_action(open_dialog(page, "Resubmit"), "Submitted job")
    expect(find_field(page, "Id")).not_to_have_text(job_id)
    gateway.wait_for_state(find_field(page, "Id").inner_text(), "SUCCEEDED")
