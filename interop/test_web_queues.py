"""Tests the console's queue tree, queue view and revision history."""

import re

import pytest
from playwright.sync_api import expect

from web_support import (
    CLUSTERS,
    build_task_job,
    find_field,
    find_row,
    find_section,
    open_view,
    prefix_scheduler_keys,
    start_with_tokens,
)


def build_teams(team_count, leaf_count):
    teams = [f"team{index}" for index in range(team_count)]
    leaves = [f"q{index}" for index in range(leaf_count)]
    queues = {"root.queues": ",".join(teams), "maximum-applications": 100_000_000, "user-limit-factor": 10}
    for team in teams:
        queues |= {f"root.{team}.capacity": "1w", f"root.{team}.queues": ",".join(leaves)}
        queues |= {f"root.{team}.{leaf}.capacity": "1w" for leaf in leaves}
    return prefix_scheduler_keys(queues)


def test_tree_shows_usage_guarantee_and_maximum_per_partition(page, fleet):
    open_view(page, fleet, "queues")
    adhoc = find_row(page, "adhoc")
    expected_cells = ["adhoc", "", "190 GiB", "158.3%", "120 GiB", "300 GiB", "1", "0", "0"]
    expect(adhoc.get_by_role("cell")).to_have_text(expected_cells)
    expect(find_row(page, "reports").locator("[data-title=Starting]")).to_have_text("1")  # assigned, and not leased
    expect(find_row(page, "default")).to_contain_text("paused")

    bar_width = adhoc.locator(".bar").bounding_box()["width"]
    expected_shares = {".maximum": 0.3, ".guarantee": 0.12, ".excess": 0.19, ".usage:not(.excess)": 0.12}
    shares = {layer: adhoc.locator(layer).bounding_box()["width"] / bar_width for layer in expected_shares}
    assert shares == pytest.approx(expected_shares, abs=0.005)

    page.get_by_role("combobox", name="Partition").select_option("gpu")
    page.reload()
    ml_bar = find_row(page, "ml").get_by_role("img")
    expect(ml_bar).to_have_accessible_name(re.compile("^50 GiB used, 100 GiB guaranteed"))
    page.get_by_role("combobox", name="Resource").select_option("vcores")
    expect(find_field(page, "Total vcores")).to_have_text("20")


def test_tree_is_operable_by_keyboard(page, fleet):
    open_view(page, fleet, "queues")
    page.get_by_label("Queues in root.analytics").press("Enter")
    expect(find_row(page, "adhoc")).to_have_count(0)
    page.keyboard.press("Space")
    expect(find_row(page, "adhoc")).to_have_count(1)

    page.keyboard.press("/")
    page.keyboard.type("REPOR")
    expect(page.locator("td.primary-column")).to_have_text(["root.analytics.reports"])

    for key in ["Tab", "Tab", "Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(page).to_have_title("root.analytics.reports · schedgate")
    expect(page.locator("main")).to_be_focused()

    page.go_back()
    expect(page.get_by_label("Find a queue")).to_have_value("REPOR")


def test_queue_view_shows_settings_user_limits_and_children(page, fleet):
    open_view(page, fleet, "queue?path=etl")
    expect(page.get_by_role("heading", level=1)).to_have_text("root.etl")
    expect(find_field(page, "Max applications")).to_have_text("4,000")
    limit = int(fleet.call("QueueService/GetUserLimit", queue="etl", user="alice")["limit"]["memoryMb"])
    expect(find_row(page, "alice")).to_contain_text(f"320 GiB of {limit // 1024} GiB")
    expect(find_row(page, "bob")).to_contain_text("30 GiB of")

    page.get_by_role("link", name="root", exact=True).click()
    expect(find_section(page, "Children").locator("td.primary-column a")).to_have_text(
        ["etl", "analytics", "ml", "default"]
    )


def test_large_tree_loads_incrementally(page, start_gateway):
    gateway = start_gateway([{"id": "east", "capacity": "memory=50Ti, vcores=50000"}], queues=build_teams(10, 500))
    responses = []
    page.on("response", lambda response: responses.append(response))
    open_view(page, gateway, "queues")
    expect(page.locator(".heading")).to_contain_text("5,011 queues")
    expect(page.locator(".tree tbody tr")).to_have_count(11)
    queue_pages = [response.json() for response in responses if response.url.endswith("/ListQueues")]
    assert max(len(queue_page["queues"]) for queue_page in queue_pages) == 10

    page.get_by_label("Queues in root.team0").click()
    expect(page.locator(".tree tbody tr")).to_have_count(200)
    page.get_by_text("Show more").click()
    expect(page.locator(".tree tbody tr")).to_have_count(400)
    expect(page.get_by_text("q198", exact=True)).to_be_focused()
    page.get_by_text("Show more").click()
    expect(page.locator(".tree tbody tr")).to_have_count(511)
    expect(page.get_by_text("Show more")).to_have_count(0)

    page.get_by_label("Find a queue").fill("TEAM9.q499")
    expect(page.locator("td.primary-column")).to_have_text(["root.team9.q499"])


def test_collapsed_parent_shows_leaf_above_guarantee_and_users_are_sorted_by_usage(page, start_gateway):
    """Each of the 200 leaves is guaranteed 100 GiB."""
    gateway = start_gateway([{"id": "east", "capacity": "memory=20000g, vcores=20000"}], queues=build_teams(10, 20))
    jobs = [build_task_job("job", f"user{index:03}", "root.team7.q13") for index in range(120)]
    jobs.append(build_task_job("job", "zoe", "root.team7.q13", 30))
    gateway.call("JobService/SubmitJobs", requests=[{"job": job} for job in jobs])

    open_view(page, gateway, "queues")
    expect(page.locator(".tree .badge")).to_have_text(["1 above guarantee"])
    expect(find_row(page, "team7")).to_contain_text("1 above guarantee")

    page.get_by_role("combobox", name="Order").select_option("usage")
    page.get_by_label("Queues in root.team7").click()
    expect(page.locator("td.primary-column a").nth(2)).to_have_text("q13")
    expect(find_row(page, "q13")).to_contain_text("150%")

    page.get_by_role("link", name="q13").click()
    users = page.locator("td.primary-column[data-title=User]")
    expect(users.first).to_have_text("zoe")
    for button, expected_user in [("Next page", "user049"), ("Next page", "user099"), ("Previous page", "user049")]:
        page.get_by_role("link", name=button).click()
        expect(users.first).to_have_text(expected_user)
        expect(users.first).to_be_in_viewport()

    page.get_by_role("combobox", name="Order").select_option("name")
    expect(users.first).to_have_text("user000")


def test_configured_values_are_not_rounded(page, start_gateway):
    values = {"a": ("33.33", "0.0004"), "b": ("6.25", "1.23456"), "c.v2": ("99.95", "2")}
    queues = {"root.queues": ",".join(values)}
    for name, (percent, factor) in values.items():
        settings = {"capacity": f"{factor}w", "minimum-user-limit-percent": percent, "user-limit-factor": factor}
        queues |= {f"root.{name}.{key}": value for key, value in settings.items()}
    gateway = start_gateway(CLUSTERS, queues=prefix_scheduler_keys(queues))

    for name, (percent, factor) in values.items():
        open_view(page, gateway, f"queue?path=root.{name}")
        expect(find_field(page, "Minimum user limit")).to_have_text(f"{percent}%")
        expect(find_field(page, "User limit factor")).to_have_text(factor)
        expect(find_field(page, "Guarantee")).to_contain_text(f"configured as {factor}w")

    open_view(page, gateway, "queues")
    expect(page.locator("td.primary-column")).to_have_text(["root", *values])


def test_queue_opens_on_its_default_label(page, start_gateway):
    queues = {
        "root.queues": "ml",
        "root.ml.capacity": 100,
        "root.accessible-node-labels.gpu.capacity": 100,
        "root.ml.accessible-node-labels.gpu.capacity": 100,
        "root.ml.default-node-label-expression": "gpu",
    }
    gateway = start_gateway(CLUSTERS, queues=prefix_scheduler_keys(queues))
    gateway.submit_job(build_task_job("train", "erin", "ml", 50))

    open_view(page, gateway, "queues")
    expect(find_row(page, "ml")).to_contain_text("default label gpu")
    page.get_by_role("link", name="ml", exact=True).click()
    expect(page.get_by_role("combobox", name="Partition")).to_have_value("gpu")
    expect(find_field(page, "Used")).to_contain_text("50 GiB")
    expect(find_row(page, "erin")).to_contain_text("50 GiB of")

    page.get_by_role("combobox", name="Partition").select_option("(no label)")
    page.reload()
    expect(find_field(page, "Used")).to_have_text("0")

    gateway.submit_job(build_task_job("tune", "erin", "ml", 60))
    open_view(page, gateway, "overview")
    expect(find_field(page, "Pending jobs")).to_have_text("1")
    expect(find_section(page, "Starved queues")).to_contain_text("No queue is starved")
    page.get_by_role("combobox", name="Partition").select_option("gpu")
    expect(find_section(page, "Starved queues").locator("td.primary-column")).to_have_text(["root.ml"])


def test_history_lists_revisions_of_one_queue_and_of_all_queues(page, start_gateway):
    gateway = start_gateway(CLUSTERS, queues=build_teams(1, 11))
    for leaf in ["q1", "q10"]:
        properties = {f"root.team0.{leaf}.capacity": "3w"}
        gateway.call("QueueService/UpdateQueues", properties=properties, comment=f"Grow {leaf}")

    open_view(page, gateway, "queue?path=root.team0.q1")
    expect(page.locator("td[data-title=Changes]")).to_have_text(["root.team0.q1.capacity = 3w", "Replaced the files"])

    page.get_by_role("link", name="Revisions of all queues").click()
    expect(page.locator("td[data-title=Comment]")).to_have_text(["Grow q10", "Grow q1", ""])
    expect(page.locator("tbody tr").first).to_contain_text("active")
    expect(page.get_by_role("button", name="Roll back")).to_have_count(2)


def test_history_of_a_queue_includes_its_ancestors_and_global_properties(page, start_gateway):
    gateway = start_gateway(CLUSTERS, queues=build_teams(2, 2))
    for comment, key, value in [
        ("parent", "root.team0.capacity", "3w"),
        ("other parent", "root.team1.maximum-capacity", "90"),
        ("sibling", "root.team0.q0.user-limit-factor", "2"),
        ("global", "yarn.scheduler.capacity.user-limit-factor", "5"),
        ("inherited", "schedgate.root.max-priority", "10"),
    ]:
        gateway.call("QueueService/UpdateQueues", properties={key: value}, comment=comment)

    open_view(page, gateway, "queue?path=root.team0.q1")
    expect(page.locator("td[data-title=Comment]")).to_have_text(["inherited", "global", "parent", ""])


def test_history_is_not_requested_without_permission(open_page, start_gateway, tmp_path):
    gateway, tokens = start_with_tokens(start_gateway, tmp_path)
    page = open_page(extra_http_headers={"Authorization": f"Bearer {tokens['bob']}"})
    urls = []
    page.on("request", lambda request: urls.append(request.url))

    for view, expected_text in [("queue?path=default", "Settings"), ("queue-history", "Only an administrator")]:
        open_view(page, gateway, view)
        expect(page.locator("main")).to_contain_text(expected_text)
    assert not [url for url in urls if url.endswith("/ListQueueRevisions")]
