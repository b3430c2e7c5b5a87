"""Tests the console's overview and search."""

import re
import time
from urllib.parse import quote

from playwright.sync_api import expect

from web_support import (
    CLUSTERS,
    INJECTION_STRINGS,
    build_task_job,
    find_field,
    find_row,
    find_section,
    open_view,
    prefix_scheduler_keys,
    switch_view,
)


def test_overview_shows_queue_utilization_top_users_and_pending_reasons(page, fleet):
    open_view(page, fleet)
    expect(page.get_by_role("heading", level=1)).to_have_text("Overview")
    expect(find_field(page, "Used memory")).to_have_text("72%720 GiB of 1,000 GiB")
    expect(find_field(page, "Active clusters")).to_have_text("2 of 3")
    expect(find_row(page, "spare")).to_contain_text(re.compile("cordoned.*Kernel upgrade"))

    fullest_queues = find_section(page, "Fullest queues").locator("td.primary-column")
    expect(fullest_queues).to_have_text(["root.analytics.adhoc", "root.etl", "root.ml", "root.analytics.reports"])
    expect(find_section(page, "Starved queues").locator("tbody tr")).to_have_text([re.compile("root.etl.*87.5%1")])
    top_users = find_section(page, "Top users").locator("td.primary-column")
    expect(top_users).to_have_text(["alice", "carol", "erin", "dave", "bob"])

    page.get_by_role("combobox", name="Partition").select_option("gpu")
    expect(top_users).to_have_text(["erin"])

    reasons = find_section(page, "Pending jobs by reason")
    expect(reasons.locator("td")).to_have_text(["User limit", "", "1", fleet.job_ids["backfill"]])
    reasons.get_by_role("link").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("backfill")


def test_overview_marks_estimates_and_works_without_the_leader_only_calls(page, fleet):
    counts = [{"reason": "WAIT_REASON_PAUSED", "count": "1000"}]
    sample = {"counts": counts, "sampledJobs": "1000", "waitingJobs": "1234567"}
    page.route("**/CountPendingReasons", lambda route: route.fulfill(json=sample))
    open_view(page, fleet)
    expect(find_section(page, "Pending jobs by reason")).to_contain_text(re.compile("about 1,200,000.*1,000 jobs"))

    error = {}
    page.route(re.compile("/(CountPendingReasons|ListUsage)$"), lambda route: route.fulfill(status=503, json=error))
    for code, message in [("unavailable", "there is no leader"), ("resource_exhausted", "the writer is overloaded")]:
        error.update(code=code, message=message)
        page.reload()
        for title in ["Pending jobs by reason", "Usage over time"]:
            expect(find_section(page, title)).to_contain_text(message)
        expect(find_row(page, "alice")).to_contain_text("320 GiB")


def test_overview_links_to_a_full_resource_of_another_partition_and_to_its_users(page, start_gateway):
    queues = {"root.queues": "ml", "root.ml.capacity": 100}
    queues |= {f"{path}.accessible-node-labels.gpu.capacity": 100 for path in ["root", "root.ml"]}
    gateway = start_gateway(CLUSTERS, queues=prefix_scheduler_keys(queues))
    stage = {"instances": 1, "resources_text": "memory=4g, vcores=1, gpu=8"}
    gateway.submit_job(build_task_job("train", "erin", "ml", partition="gpu", stages=[stage]))

    open_view(page, gateway)
    expect(page.locator("main .notice")).to_have_text("Nearly full: gpu in partition gpu: 100%")
    page.locator("main .notice a").click()
    expect(find_field(page, "Used gpu")).to_have_text("100%8 of 8")
    expect(page.locator("main .notice")).to_have_count(0)
    expect(page.get_by_role("combobox", name="Resource")).to_have_value("yarn.io/gpu")
    expect(find_row(page, "erin").locator("[data-title=Used]")).to_have_text("8")
    expect(find_section(page, "Fullest queues")).to_contain_text("No queue has a maximum of gpu")

    switch_view(page, "user?name=erin")
    expect(page.get_by_role("combobox", name="Partition")).to_have_value("gpu")
    expect(find_row(page, "root.ml")).to_contain_text("4 GiB of")


def test_search_finds_jobs_users_queues_and_clusters(page, fleet):
    open_view(page, fleet)
    page.keyboard.press("/")
    for text, expected_section, expected_link in [
        (fleet.job_ids["compact"], "Jobs", "compact"),
        (" funnel ", "Jobs", "funnel"),
        ("erin", "User", "erin"),
        ("ADHO", "Queues", "root.analytics.adhoc"),
        ("wes", "Clusters", "west"),
    ]:
        expect(page.get_by_role("searchbox")).to_be_focused()
        page.get_by_role("searchbox").fill(text)
        page.keyboard.press("Enter")
        expect(page.locator("main section a").first).to_have_text(expected_link)
        expect(page.locator("main h2")).to_have_text([expected_section])

    for text in ["nothing", "application_1700000000000_0001"]:
        open_view(page, fleet, f"search?text={text}")
        expect(page.locator("main")).to_contain_text("Nothing matches")


def test_search_finds_the_id_of_a_dispatched_application(page, fleet):
    """Jobs on lease clusters have no application, so the test adds its id to the ListJobs responses."""
    application_id = f"application_{int(time.time() * 1000)}_1073741825"

    def add_application_id(route):
        response = route.fetch().json()
        for job in response.get("jobs", []):
            if job["id"] == fleet.job_ids["funnel"]:
                job["externalId"] = application_id
        route.fulfill(json=response)

    page.route("**/ListJobs", add_application_id)
    open_view(page, fleet, f"search?text={application_id}")
    expect(page.locator("td.primary-column")).to_have_text(["funnel"])


def test_user_text_is_escaped_in_overview_search_and_history(page, start_gateway):
    text = INJECTION_STRINGS[0]
    gateway = start_gateway([{"id": text, "capacity": "memory=8g, vcores=8"}])
    gateway.submit_job(build_task_job(text, text, "default"))
    gateway.call("ClusterService/CordonCluster", id=text, reason=text)
    gateway.call("QueueService/UpdateQueues", properties={"root.default.user-limit-factor": "2"}, comment=text)

    for view in ["overview", f"search?text={quote(text)}", f"user?name={quote(text)}", "queue-history"]:
        open_view(page, gateway, view)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main img")).to_have_count(0)
