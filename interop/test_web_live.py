"""Tests that the console's views update in place, recover from an outage, and restore their scroll position."""

import os
import signal

import pytest
from playwright.sync_api import expect

from web_support import CLUSTERS, build_task_job, find_field, find_row, open_view, prefix_scheduler_keys

POLL_INTERVAL_MS = 5000
SET_HIDDEN_SCRIPT = """isHidden => {
  Object.defineProperty(document, "hidden", { value: isHidden, configurable: true });
  document.dispatchEvent(new Event("visibilitychange"));
}"""


def submit_jobs(gateway, names):
    gateway.call("JobService/SubmitJobs", requests=[{"job": build_task_job(name, "bob", "default")} for name in names])


def get_top(locator):
    return locator.evaluate("element => element.getBoundingClientRect().top")


def freeze_clock(page):
    page.clock.install(time=0)
    page.clock.pause_at(3600)


def test_update_preserves_typed_text_focus_and_scroll_position(page, start_gateway):
    gateway = start_gateway(CLUSTERS)
    submit_jobs(gateway, [f"job{index}" for index in range(40)])
    page.clock.install()
    open_view(page, gateway, "jobs")
    page.get_by_label("User", exact=True).fill("half typed")
    link = page.get_by_role("link", name="job10", exact=True)
    link.focus()
    expected_top = get_top(link)
    assert page.evaluate("scrollY") > 0

    submit_jobs(gateway, ["new"])
    page.clock.fast_forward(POLL_INTERVAL_MS)

    expect(find_row(page, "new")).to_have_count(1)
    expect(link).to_be_focused()
    expect(page.get_by_label("User", exact=True)).to_have_value("half typed")
    assert get_top(link) == pytest.approx(expected_top, abs=2)


def test_reordered_row_retains_focus_and_selection(page, start_gateway):
    gateway = start_gateway(CLUSTERS)
    for user, memory_gib in [("alice", 4), ("bob", 3), ("carol", 2), ("dave", 1)]:
        gateway.submit_job(build_task_job("job", user, "default", memory_gib))
    page.clock.install()
    open_view(page, gateway, "queue?path=default")
    page.get_by_text("Values").click()
    link = page.get_by_role("link", name="dave")
    link.focus()
    link.evaluate("link => getSelection().setBaseAndExtent(link.firstChild, 1, link.firstChild, 3)")

    gateway.submit_job(build_task_job("job", "dave", "default", 9))
    page.clock.fast_forward(POLL_INTERVAL_MS)

    expect(page.locator("td.primary-column[data-title=User]")).to_have_text(["dave", "alice", "bob", "carol"])
    expect(link).to_be_focused()
    assert page.evaluate("String(getSelection())") == "av"
    expect(page.locator("#chart-values")).to_have_attribute("open", "")


def test_hidden_tab_sends_no_request_until_it_is_shown(page, start_gateway):
    gateway = start_gateway(CLUSTERS)
    freeze_clock(page)
    open_view(page, gateway, "queues")
    page.evaluate("""() => {
      const { fetch } = window;
      window.requestCount = 0;
      window.fetch = (url, options) => {
        window.requestCount += url.endsWith("/ListQueues");
        return fetch(url, options);
      };
    }""")

    page.evaluate(SET_HIDDEN_SCRIPT, True)
    submit_jobs(gateway, ["job"])
    page.clock.run_for(100 * POLL_INTERVAL_MS)
    assert page.evaluate("requestCount") == 0

    page.evaluate(SET_HIDDEN_SCRIPT, False)
    expect(find_field(page, "Starting jobs")).to_have_text("1")
    assert page.evaluate("requestCount") > 0


def test_poller_backs_off_after_failures_and_recovers(page, fleet):
    freeze_clock(page)
    open_view(page, fleet, "unknown")
    page.evaluate("""async () => {
      const { Poller } = await import("./web/poller.js");
      const results = [...Array(5).fill("failure"), "success", "stop"];
      const startTime = Date.now();
      window.runSeconds = [];
      await new Poller(async () => {
        runSeconds.push((Date.now() - startTime) / 1000);
        return results.shift();
      }).runTask();
    }""")

    page.clock.run_for(300_000)

    assert page.evaluate("runSeconds") == [0, 10, 30, 70, 130, 190, 195]


def test_stopped_gateway_shows_timeout_and_stale_data_in_mobile_viewport(open_page, start_gateway):
    gateway = start_gateway(CLUSTERS)
    page = open_page(viewport={"width": 375, "height": 640})
    page.clock.install()
    open_view(page, gateway, "queues")

    os.kill(gateway.pid, signal.SIGSTOP)
    page.get_by_role("button", name="Refresh").click()
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("alert")).to_contain_text("Stale data")
    expect(page.get_by_role("alert")).to_contain_text("timed out")
    expect(page.get_by_role("alert")).to_be_in_viewport()
    expect(find_row(page, "default")).to_have_count(1)

    # Another view has no stale data to display.
    page.get_by_role("link", name="Clusters").click()
    expect(page.locator("main")).to_have_attribute("aria-busy", "true")
    page.clock.fast_forward(10_000)
    expect(page.get_by_role("heading", level=1)).to_have_text("The gateway is not responding")

    os.kill(gateway.pid, signal.SIGCONT)
    page.clock.fast_forward(60_000)
    expect(page.get_by_role("heading", level=1)).to_have_text("Clusters")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_back_and_reload_restore_the_row_after_newer_jobs_are_submitted(page, start_gateway):
    gateway = start_gateway(CLUSTERS)
    submit_jobs(gateway, [f"job{index}" for index in range(40)])
    open_view(page, gateway, "jobs")
    link = page.get_by_role("link", name="job10", exact=True)
    link.scroll_into_view_if_needed()
    expected_top = get_top(link)

    link.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("job10")
    assert page.evaluate("scrollY") == 0
    submit_jobs(gateway, ["new1", "new2", "new3"])

    for restore in [page.go_back, page.reload]:
        restore()
        expect(find_row(page, "new3")).to_have_count(1)
        expect(link).to_be_focused()
        assert get_top(link) == pytest.approx(expected_top, abs=2), restore


def test_back_and_reload_restore_open_branches_and_sections(page, start_gateway):
    queues = {"root.queues": "a,b", "root.a.no-such-key": 1}
    for parent in "ab":
        leaves = [f"{parent}{index}" for index in range(110)]
        queues |= {f"root.{parent}.capacity": "1w", f"root.{parent}.queues": ",".join(leaves)}
        queues |= {f"root.{parent}.{leaf}.capacity": "1w" for leaf in leaves}
    open_view(page, start_gateway(CLUSTERS, queues=prefix_scheduler_keys(queues)), "queues")
    page.locator("#warnings summary").click()
    page.get_by_label("Queues in root.b").click()
    link = page.get_by_role("link", name="b70", exact=True)
    link.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("root.b.b70")

    for restore in [page.go_back, page.reload]:
        restore()
        expect(link).to_be_in_viewport()
        expect(page.get_by_label("Queues in root.a")).to_have_attribute("aria-expanded", "false")
        expect(page.locator("#warnings")).to_have_attribute("open", "")
