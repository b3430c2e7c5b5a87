"""Tests the behaviour that all of the console's views share: empty states, errors and escaping of user input."""

from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from web_support import (
    INJECTION_STRINGS,
    build_task_job,
    find_field,
    open_dialog,
    open_view,
    set_weights,
    switch_view,
)


def test_views_show_empty_states_and_errors(page, start_gateway):
    gateway = start_gateway()
    expected_text_by_view = {
        "queues": "No cluster has reported its capacity yet",
        "queues?find=nothing": "No queue path matches",
        "queue?path=default": "No user has an unfinished job",
        "queue?path=root.missing": '"root.missing" was not found',
        "jobs": "There are no jobs yet",
        "jobs?user=nobody": "No job matches",
        "jobs?labels=team": "expected name=value",
        "jobs?labels=a%3D%22%5Cx%22": "expected a JSON string",
        "jobs?state=missing": "Invalid state",
        "cluster?id=missing": "was not found",
        "policies?deleted=true": "No policy has been deleted",
        "jobs?page=stale": "restart the list",
        "job?id=0000000000001": "was not found",
        "clusters": "There are no clusters yet",
        "policies": "No policy is set",
        "policy?queue=root.default": "There are no revisions",
        "constructor": "There is no view at this URL",
    }
    open_view(page, gateway, "clusters")
    for view, expected_text in expected_text_by_view.items():
        switch_view(page, view)
        expect(page.locator("main")).to_contain_text(expected_text)

    open_view(page, gateway, "jobs")
    gateway.kill()
    page.get_by_role("button", name="Refresh").click()
    expect(page.get_by_role("alert")).to_contain_text("The gateway is not responding")

    gateway.start()
    page.keyboard.press("r")
    expect(page.locator("main")).to_contain_text("There are no jobs yet")


@pytest.mark.parametrize("text", INJECTION_STRINGS)
def test_user_text_is_not_parsed_as_markup(page, start_gateway, text):
    gateway = start_gateway([{"id": text, "capacity": "memory=8g, vcores=8", "labels": {"note": text}}])
    job_id = gateway.submit_job(build_task_job(text, text, "default", labels={"note": text}))
    set_weights(gateway, text, text, **{text: 1})
    gateway.call("QueueService/PauseQueue", path="root", reason=text)
    open_view(page, gateway, "clusters")

    for view in [
        "jobs",
        f"job?id={job_id}",
        "queue?path=root",
        "clusters",
        f"cluster?id={quote(text)}",
        "policies",
        f"policy?queue={quote(text)}",
    ]:
        switch_view(page, view)
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main img, main script")).to_have_count(0)

    switch_view(page, f"job?id={job_id}")
    expect(open_dialog(page, "Cancel job").get_by_role("heading")).to_have_text(f"Cancel {text}?")
    page.keyboard.press("Escape")
    find_field(page, "Labels").get_by_role("link").click()
    expect(page.locator("td.primary-column")).to_have_text([text])
