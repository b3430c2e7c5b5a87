"""Tests the console's cluster and policy views."""

import re

import pytest
from playwright.sync_api import expect

from web_support import (
    CLUSTERS,
    build_task_job,
    find_row,
    find_section,
    open_dialog,
    open_view,
    prefix_scheduler_keys,
    set_weights,
)


def test_clusters_view_shows_state_and_usage(page, fleet):
    open_view(page, fleet, "clusters")
    east, spare, _ = page.locator("section").all()
    expect(east).to_contain_text(re.compile("active.*540 GiB of 600 GiB.*gpu.*50 GiB of 100 GiB"))
    expect(spare).to_contain_text(re.compile("cordoned.*Kernel upgrade.*25 GiB of 100 GiB"))


def test_cordoned_and_unreachable_cluster_shows_both_states(page, start_gateway):
    gateway = start_gateway()
    partitions = [{"capacity": {"memory_mb": 1024, "vcores": 1}}]
    gateway.call("ClusterService/ReportCluster", cluster={"id": "east", "partitions": partitions, "draining": True})
    gateway.call("ClusterService/CordonCluster", id="east", reason="Kernel upgrade")

    for view in ["clusters", "cluster?id=east"]:
        open_view(page, gateway, view)
        expect(page.locator("main .badge")).to_have_text(["cordoned", "unreachable"])
        expect(page.locator("main .notice")).to_contain_text("Kernel upgrade; it is also unreachable: its agent")
    expect(open_dialog(page, "Uncordon")).to_contain_text("It is also unreachable")


def test_policy_views_show_shares_and_revisions(page, fleet):
    open_view(page, fleet, "policies")
    expect(find_row(page, "* (default)").get_by_role("listitem")).to_have_text(["east 50%", "west 50%"])

    etl = find_row(page, "root.etl")
    expect(etl.get_by_role("listitem")).to_have_text(["east 75%", "west 25%"])
    east_width, west_width = (segment.bounding_box()["width"] for segment in etl.locator(".split > span").all())
    assert east_width / west_width == pytest.approx(3, abs=0.05)

    etl.get_by_role("link").click()
    expect(page.locator("tbody tr")).to_have_text(
        [re.compile("^2 active.*weighted-locality.*east 3.*upgraded"), re.compile("^1.*east 1.*Start even")]
    )


def test_default_hash_policy_has_the_shares_of_its_leaves(page, start_gateway):
    leaves = [f"q{index}" for index in range(8)]
    queues = {"root.queues": ",".join(leaves), **{f"root.{leaf}.capacity": "1w" for leaf in leaves}}
    gateway = start_gateway(CLUSTERS, queues=prefix_scheduler_keys(queues))
    gateway.call("PolicyService/SetPolicy", policy={"queue": "*", "type": "hash"})
    job_ids = [gateway.submit_job(build_task_job("load", "alice", f"root.{leaf}")) for leaf in leaves]
    assert sorted(gateway.get_job(job_id)["cluster"] for job_id in job_ids) == ["east"] * 4 + ["west"] * 4

    for view in ["policies", "policy?queue=*"]:
        open_view(page, gateway, view)
        expect(page.locator("main").get_by_role("listitem")).to_have_text(["east 50%", "west 50%"])
        expect(page.locator("main")).to_contain_text("Over 8 leaves")


def test_policy_view_resolves_short_name_and_shows_inherited_policy(page, fleet):
    open_view(page, fleet, "policy?queue=etl")
    expect(page.get_by_role("heading", level=1)).to_have_text("Policy of root.etl")
    expect(find_section(page, "Current share").get_by_role("listitem")).to_have_text(["east 75%", "west 25%"])

    open_view(page, fleet, "policy?queue=adhoc")
    expect(page.locator("main")).to_contain_text("inherits that of * (default)")
    expect(find_section(page, "Current share").get_by_role("listitem")).to_have_text(["east 50%", "west 50%"])


def test_policy_that_is_stored_under_short_name_shows_its_own_shares_and_exact_weights(page, start_gateway):
    gateway = start_gateway(CLUSTERS)
    set_weights(gateway, "default", west=0.0004)
    set_weights(gateway, "root.default", east=1)

    open_view(page, gateway, "policy?queue=default")
    expect(page.locator("main")).to_contain_text("overridden by that of root.default")
    expect(page.locator("main").get_by_role("listitem")).to_have_text(["west 100%", "west 0.0004"])
