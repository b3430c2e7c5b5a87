"""Data and helper functions that the browser tests share."""

import base64
import os
import subprocess
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from playwright.sync_api import Locator, Page, expect

from gateway import Gateway
from support import Json

INJECTION_STRINGS = ['<img src=x onerror="document.title=1">', "</td><script>document.title=1</script>", "a&b=c#d?e%20"]
CLUSTERS: list[Json] = [
    {"id": "east", "capacity": "memory=600g, vcores=200", "partitions": {"gpu": "memory=100g, vcores=20, gpu=8"}},
    {"id": "west", "capacity": "memory=400g, vcores=120", "labels": {"region": "us-west"}},
]
QUEUES = {
    "root.queues": "analytics,etl,ml,default",
    "root.analytics.capacity": 30,
    "root.analytics.maximum-capacity": 60,
    "root.analytics.queues": "adhoc,reports",
    "root.analytics.adhoc.capacity": 40,
    "root.analytics.adhoc.maximum-capacity": 50,
    "root.analytics.adhoc.user-limit-factor": 3,
    "root.analytics.reports.capacity": 60,
    "root.etl.capacity": 40,
    "root.etl.maximum-capacity": 80,
    "root.etl.minimum-user-limit-percent": 33.3,
    "root.ml.capacity": 20,
    "root.ml.maximum-capacity": 50,
    "root.accessible-node-labels.gpu.capacity": 100,
    "root.ml.accessible-node-labels.gpu.capacity": 100,
    "root.default.capacity": 10,
    "root.default.maximum-capacity": 25,
}

expect.set_options(timeout=30_000)


def prefix_scheduler_keys(settings: Mapping[str, object]) -> dict[str, object]:
    return {f"yarn.scheduler.capacity.{name}": value for name, value in settings.items()}


def build_task_job(name: str, user: str, queue: str, memory_gib: int = 1, **fields: Any) -> Json:
    stage = {"instances": memory_gib, "resources": {"memory_mb": 1024, "vcores": 0.25}}
    return {"name": name, "user": user, "queue": queue, "stages": [stage], "task": {"command": ["true"]}, **fields}


def build_report(lease: Json, state: str, **fields: Any) -> Json:
    return {"job_id": lease["job"]["id"], "token": lease["token"], "state": state, **fields}


def set_weights(gateway: Gateway, queue: str, comment: str = "", **weights: float) -> None:
    gateway.call("PolicyService/SetPolicy", policy={"queue": queue, "weights": {"router": weights}, "comment": comment})


def find_row(page: Page, name: str) -> Locator:
    return page.get_by_role("row").filter(has=page.get_by_role("link", name=name, exact=True))


def find_field(page: Page, name: str) -> Locator:
    return page.locator(f"dt:text-is('{name}') + dd")


def open_view(page: Page, gateway: Gateway, view: str = "") -> None:
    page.goto("about:blank")
    page.goto(f"http://{gateway.address}/#/{view}")
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def run_credentials_command(directory: Path, *arguments: str) -> str:
    command = [os.environ["SCHEDGATE_BINARY"], "credentials", "--dir", str(directory), *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def start_with_tokens(start_gateway: Callable[..., Gateway], directory: Path) -> tuple[Gateway, dict[str, str]]:
    """Returns a gateway that the test calls as alice, the agent of `east`, and the tokens of alice, bob and root."""
    run_credentials_command(directory, "init")
    roles = {"alice": ["--agent-of", "east"], "bob": [], "root": ["--administrator"]}
    tokens = {user: run_credentials_command(directory, "issue", user, *flags) for user, flags in roles.items()}

    settings = {"auth": {"tokens": str(directory / "tokens.toml")}}
    headers = {"Authorization": f"Bearer {tokens['alice']}"}
    return start_gateway(CLUSTERS[:1], settings=settings, headers=headers), tokens


def finish_attempt(gateway: Gateway, state: str, output: str = "", **fields: Any) -> None:
    """Leases the only assigned job of `east`, and reports its start and its end."""
    (lease,) = gateway.call("LeaseService/LeaseJobs", cluster="east", request_id=uuid.uuid4().hex, wait="60s")["leases"]
    end_report = build_report(lease, f"JOB_STATE_{state}", output=base64.b64encode(output.encode()).decode(), **fields)
    for report in [build_report(lease, "JOB_STATE_RUNNING"), end_report]:
        gateway.call("LeaseService/ReportJobs", reports=[report])


def find_section(page: Page, title: str) -> Locator:
    return page.locator("main section").filter(has=page.get_by_role("heading", name=title))


def switch_view(page: Page, view: str) -> None:
    """Opens another view in the loaded console, which is faster than `open_view`."""
    page.evaluate(
        """(hash) => new Promise((resolve) => {
            addEventListener("hashchange", () => resolve(), { once: true });
            location.hash = hash;
        })""",
        f"#/{view}",
    )
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def refresh_view(page: Page) -> None:
    """Also works while a modal dialog is open."""
    page.locator("#refresh").dispatch_event("click")
    expect(page.locator("main")).to_have_attribute("aria-busy", "false")


def open_dialog(container: Page | Locator, button_name: str) -> Locator:
    """Clicks an action's button, and waits until its dialog shows the effect."""
    button = container.get_by_role("button", name=button_name, exact=True)
    button.click()
    dialog = button.page.get_by_role("dialog")
    expect(dialog.locator("form")).to_have_attribute("aria-busy", "false")
    return dialog


def confirm_action(dialog: Locator, expected_result: str) -> None:
    dialog.locator("button.primary").click()
    expect(dialog.page.locator("#action-result")).to_contain_text(expected_result)
    expect(dialog).to_have_count(0)
