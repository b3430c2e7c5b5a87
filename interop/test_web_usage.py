"""Tests the console's usage charts, usage report and CSV download."""

import csv
import io
import re
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from support import run_schedgate
from web_support import build_report, build_task_job, find_row, find_section, open_view

GIB_HOUR = 1024 * 3600


def find_chart(page):
    return find_section(page, "Usage over time").get_by_role("img")


@pytest.mark.parametrize(
    ("view", "expected_filter", "expected_limits"),
    [
        ("overview", {}, "Current capacity, all partitions: 1.17 TiB"),
        ("queue?path=etl", {"queue": "root.etl"}, "Current guarantee: 400 GiB. Current maximum: 800 GiB"),
        ("user?name=carol", {"user": "carol"}, "Current limits in the queues below: "),
        ("cluster?id=west", {"cluster": "west"}, "Peak: 0. Current capacity: 400 GiB"),
    ],
)
def test_view_charts_its_usage_with_its_limits(page, fleet, view, expected_filter, expected_limits):
    with page.expect_request("**/ListUsage") as request:
        open_view(page, fleet, view)

    assert request.value.post_data_json.items() >= expected_filter.items()
    expect(find_chart(page)).to_have_accessible_name(re.compile(f"^Hourly average of memory.*{expected_limits}"))
    expect(find_chart(page).locator("canvas")).to_be_visible()


def test_chart_averages_each_period_and_divides_the_current_one_by_its_elapsed_time(open_page, fleet):
    rows = [
        {"startTime": "2027-03-02T09:00:00Z", "memoryMbSeconds": 100 * GIB_HOUR, "vcoreSeconds": 7200},
        {"startTime": "2027-03-02T09:00:00Z", "memoryMbSeconds": 20 * GIB_HOUR, "external": True},
        {"startTime": "2027-03-02T11:00:00Z", "memoryMbSeconds": 50 * GIB_HOUR},
    ]
    page = open_page(timezone_id="UTC", locale="en-GB")
    page.clock.set_fixed_time(datetime(2027, 3, 2, 11, 40, tzinfo=UTC))
    page.route("**/ListUsage", lambda route: route.fulfill(json={"rows": rows, "reportTime": "2027-03-02T11:15:00Z"}))
    open_view(page, fleet, "queue?path=etl")
    expect(find_chart(page)).to_have_accessible_name(re.compile("Peak: 200 GiB"))

    page.get_by_text("Values").press("Enter")
    values = page.locator("#chart-values tbody tr")
    expect(values).to_have_count(25)
    for index, expected_cells in enumerate(
        [["11:00", "200 GiB", "0"], ["10:00", "0", "0"], ["09:00", "120 GiB", "20 GiB"]]
    ):
        expect(values.nth(index).locator("td")).to_contain_text(expected_cells)

    page.get_by_role("combobox", name="Chart").select_option("vcores")
    expect(find_chart(page)).to_have_accessible_name(re.compile(r"of vcores.*Peak: 2\."))

    with page.expect_request(lambda request: "USAGE_DIMENSION_DAY" in (request.post_data or "")) as request:
        page.get_by_role("combobox", name="Last").select_option("30d")
    assert request.value.post_data_json["startTime"] == "2027-01-31T00:00:00.000Z"


def test_csv_has_every_page_and_equals_the_cli_report(page, start_gateway):
    gateway = start_gateway([{"id": "east", "capacity": "memory=2000g, vcores=2000"}])
    users = ["=1+1", 'a,"b"', "x;@SUM(A1)", "－1", *(f"user{index}" for index in range(1000))]
    for start in range(0, len(users), 100):
        requests = [{"job": build_task_job("job", user, "default")} for user in users[start : start + 100]]
        gateway.call("JobService/SubmitJobs", requests=requests)
        leases = gateway.call("LeaseService/LeaseJobs", cluster="east", request_id=str(start), max_jobs=100)["leases"]
        for state in ["JOB_STATE_RUNNING", "JOB_STATE_SUCCEEDED"]:
            gateway.call("LeaseService/ReportJobs", reports=[build_report(lease, state) for lease in leases])

    open_view(page, gateway, "usage")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()

    def sum_by_name(text):
        header, *rows = csv.reader(io.StringIO(text))
        return header, {tuple(row[:3]): [float(cell) for cell in row[3:]] for row in rows}

    header, totals = sum_by_name(download.value.path().read_text())
    cli_output = run_schedgate("--server", gateway.address, "usage", "-o", "csv").stdout
    assert (header, totals) == sum_by_name(cli_output)
    assert len(totals) == len(users)
    assert {"'=1+1", 'a,"b"', "x;'@SUM(A1)", "'－1"} <= {user for user, _, _ in totals}


def test_report_is_grouped_filtered_and_sorted_by_memory(page, fleet):
    open_view(page, fleet, "usage?cluster=east")
    expect(page.locator("td.primary-column")).to_have_text(["alice", "carol", "erin", "bob"])

    page.get_by_label("Group by").select_option("cluster")
    page.get_by_label("Queue", exact=True).fill("etl")
    page.keyboard.press("Enter")
    expect(find_row(page, "east").locator("[data-title='Jobs started']")).to_have_text("2")


def test_invalid_report_retains_the_form(browser, fleet):
    """Chromium logs a warning for the invalid date, which the `page` fixture would report."""
    page = browser.new_page()
    for query, expected_error in [
        ("from=2027-02-30", "expected YYYY-MM-DD"),
        ("from=2027-02-02&to=2027-02-01", "is after the last day"),
        ("by=constructor", "Unknown grouping"),
        ("queue=missing", "was not found"),
    ]:
        open_view(page, fleet, f"usage?{query}")
        expect(page.get_by_role("alert")).to_contain_text(expected_error)
        expect(page.get_by_label("Group by")).to_be_visible()


def test_previous_page_link_never_skips_pages(page, fleet):
    """The URL stores the tokens of 20 previous pages. Here page N has the token N."""

    def fulfill_page(route):
        number = int(route.request.post_data_json.get("pageToken", "1"))
        route.fulfill(json={"rows": [{"user": f"page{number}"}], "nextPageToken": str(number + 1)})

    page.route("**/ListUsage", fulfill_page)
    open_view(page, fleet, f"usage?page=22&previous={','.join(map(str, range(2, 22)))}")
    page.get_by_role("link", name="Next page").click()
    for number in range(23, 3, -1):
        expect(page.locator("td.primary-column")).to_have_text(f"page{number}")
        page.get_by_role("link", name="Previous page").dispatch_event("click")

    expect(page.locator("td.primary-column")).to_have_text("page3")
    expect(page.locator(".pagination a")).to_have_text(["First page", "Next page"])
