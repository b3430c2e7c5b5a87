"""Measures the load time of each view of the web page in Chromium, and prints a JSON object of medians in ms.

A measurement lasts from the start of navigation, with an empty cache, to the frame that renders the view's content.
A chart loads after its view, so it is measured separately.
"""

import argparse
import contextlib
import json
import statistics
from typing import Any, NamedTuple
from urllib.parse import urlencode

from chromium import launch_chromium
from playwright.sync_api import Browser
from support import Json

RUN_COUNT = 7
# Runs before the page's own script. A task that is queued from a frame's callback runs once that frame is painted.
RENDER_TIMER_SCRIPT = """
const waitForPaint = (selector) => new Promise((resolve, reject) => {
  setTimeout(() => reject(new Error("the view was not rendered within 60 s")), 60000);
  new MutationObserver(() => {
    if (!document.querySelector(selector)) return;
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
  }).observe(document, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
});
"""


class View(NamedTuple):
    route: str
    # Matches an element that exists only after the gateway's data is rendered.
    content_selector: str
    # The measurement ends when this matches.
    end_selector: str = "main[aria-busy=false]"


def build_views(queue: str, job: Json, policy_queue: str, cluster_id: str) -> dict[str, View]:
    job_id = job["id"]
    queue_route = f"queue?{urlencode({'path': queue})}"
    chart_selector = ".chart canvas"
    job_row_selector = "td.primary-column a[href^='#/job?']"
    return {
        "overview": View("overview", ".ranking .bar"),
        "overview's chart": View("overview", chart_selector, chart_selector),
        "search": View(f"search?{urlencode({'text': queue})}", ".tree .bar"),
        "queue tree": View("queues", ".tree tbody tr:nth-child(2) .bar"),
        "queues by usage": View("queues?find=root.&order=usage", ".tree .bar"),
        "root queue": View("queue?path=root", ".tree .bar"),
        "one queue": View(queue_route, ".meters .bar"),
        "one queue's chart": View(queue_route, chart_selector, chart_selector),
        "queue history": View("queue-history", "tbody .badge"),
        "one user": View(f"user?{urlencode({'name': job['user']})}", ".chart"),
        "usage report": View("usage", "form.filters"),
        "jobs": View("jobs", job_row_selector),
        "jobs of one queue": View(f"jobs?{urlencode({'queue': queue})}", job_row_selector),
        "one job": View(f"job?{urlencode({'id': job_id})}", ".timeline li"),
        "clusters": View("clusters", "section .meters .bar"),
        "one cluster": View(f"cluster?{urlencode({'id': cluster_id})}", "section .meters .bar"),
        "policies": View("policies", "tbody .split"),
        "one policy": View(f"policy?{urlencode({'queue': policy_queue})}", "section > div > .split"),
    }


def fetch_field(browser: Browser, url: str, rpc: str, field: str, request: Json) -> Any:
    with contextlib.closing(browser.new_context()) as context:
        response = context.request.post(f"{url}/schedgate.v1.{rpc}", data=request).json()
    if field not in response:
        raise SystemExit(f"{rpc} returned no {field} to show: {response}")
    return response[field]


def measure_load_time(browser: Browser, url: str, view: View) -> float:
    with contextlib.closing(browser.new_context()) as context:
        page = context.new_page()
        page.add_init_script(f"{RENDER_TIMER_SCRIPT}window.renderTime = waitForPaint({json.dumps(view.end_selector)});")
        page.goto(f"{url}/#/{view.route}", wait_until="commit")
        load_time_ms = float(page.evaluate("window.renderTime"))

        if page.get_by_role("alert").count() or not page.locator(view.content_selector).first.is_visible():
            raise SystemExit(
                f"#/{view.route} did not render its content; the page shows: {page.inner_text('main')[:500]}"
            )
        return load_time_ms


def main() -> None:
    parser = argparse.ArgumentParser(prog="benches/pages.py", description=__doc__)
    parser.add_argument("url", help="a gateway without authentication, that has clusters and a policy")
    parser.add_argument("queue", help="a queue that has jobs")
    parser.add_argument("job_id")
    parser.add_argument("--quick", action="store_true", help="smoke test: load each view once")
    arguments = parser.parse_args()
    url = arguments.url.rstrip("/")
    run_count = 1 if arguments.quick else RUN_COUNT

    median_ms_by_view = {}
    with launch_chromium() as browser:
        job = fetch_field(browser, url, "JobService/GetJob", "job", {"id": arguments.job_id})
        (policy,) = fetch_field(browser, url, "PolicyService/ListPolicies", "policies", {"pageSize": 1})
        (cluster,) = fetch_field(browser, url, "ClusterService/ListClusters", "clusters", {"pageSize": 1})
        views = build_views(arguments.queue, job, policy["queue"], cluster["id"])
        for name, view in views.items():
            load_times_ms = [measure_load_time(browser, url, view) for _ in range(run_count)]
            median_ms_by_view[name] = round(statistics.median(load_times_ms), 1)

    print(json.dumps(median_ms_by_view))


if __name__ == "__main__":
    main()
