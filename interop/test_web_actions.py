"""Tests the console's actions: their effects, permissions, retries and conflicts."""

import re

import pytest
from playwright.sync_api import expect

from replicas import build_task_job as build_replica_job
from replicas import call_with_retry, is_leader
from support import wait_until
from web_support import (
    CLUSTERS,
    QUEUES,
    build_report,
    build_task_job,
    confirm_action,
    find_field,
    find_section,
    finish_attempt,
    open_dialog,
    open_view,
    prefix_scheduler_keys,
    refresh_view,
    set_weights,
    start_with_tokens,
    switch_view,
)


@pytest.fixture
def gateway(start_gateway):
    return start_gateway(CLUSTERS, queues=prefix_scheduler_keys(QUEUES), settings={"lease": "1h"})


def submit_pending_job(gateway, name="load"):
    gateway.call("QueueService/PauseQueue", path="etl")
    return gateway.submit_job(build_task_job(name, "alice", "etl"))


def drop_next_response(page, method):
    """The gateway receives the next call of `method`, but the page receives no response."""

    def handle_route(route):
        route.fetch()
        route.abort()

    page.route(f"**/{method}", handle_route, times=1)


def list_policy_revisions(gateway, queue):
    return gateway.call("PolicyService/ListPolicyRevisions", queue=queue)["revisions"]


def test_job_is_cancelled_by_keyboard_and_dialog_persists_across_an_update(page, gateway):
    job_id = submit_pending_job(gateway)
    open_view(page, gateway, f"job?id={job_id}")
    button = page.locator("main").get_by_role("button", name="Cancel job")
    dialog = page.get_by_role("dialog")

    button.press("Enter")
    expect(dialog).to_contain_text("will be removed from root.etl and will not run")
    page.keyboard.press("Escape")
    expect(button).to_be_focused()

    page.keyboard.press("Enter")
    expect(dialog).to_contain_text("will not run")
    page.keyboard.type("wrong")
    gateway.call("JobService/UpdateJob", id=job_id, priority=-1)
    refresh_view(page)
    expect(find_field(page, "Priority")).to_have_text("-1")
    assert gateway.get_job(job_id)["state"] == "QUEUED"

    page.keyboard.type(" input\n")
    expect(page.locator("main .notice")).to_have_text("It was cancelled: wrong input")
    expect(page.locator("main")).to_be_focused()


def test_cancelling_a_running_job_shows_the_released_resources(page, gateway):
    job_id = gateway.submit_job(build_task_job("load", "alice", "etl", 4, cluster="east"))
    gateway.call("LeaseService/LeaseJobs", cluster="east", request_id="1")
    open_view(page, gateway, f"job?id={job_id}")

    dialog = open_dialog(page, "Cancel job")
    expect(dialog).to_contain_text("stopped on east, which then frees 4 GiB, 1 vcore in root.etl")
    confirm_action(dialog, "is being stopped")
    expect(find_section(page, "Why it is stopping")).to_be_visible()


def test_priority_changes_once_despite_a_retry(page, gateway):
    job_id = submit_pending_job(gateway)
    open_view(page, gateway, f"job?id={job_id}")
    dialog = open_dialog(page, "Change priority")
    expect(dialog).to_contain_text("Queue position 1")
    dialog.get_by_label("New priority").fill("-5")

    drop_next_response(page, "UpdateJob")
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("A retry will not apply it twice")
    confirm_action(dialog, "is now -5")

    expect(page.locator(".timeline p").filter(has_text="priority changed")).to_have_text(
        ["priority changed from 0 to -5"]
    )


def test_resubmission_creates_one_equal_job_despite_double_click_and_retry(page, gateway):
    task = {"command": ["load", "--all"], "environment": {"DAY": "1"}}
    job_id = gateway.submit_job(build_task_job("load", "alice", "etl", task=task, cluster="east", labels={"a": "b"}))
    finish_attempt(gateway, "FAILED")
    open_view(page, gateway, f"job?id={job_id}")
    dialog = open_dialog(page, "Resubmit")
    expect(dialog).to_contain_text("It can be assigned now")

    drop_next_response(page, "SubmitJob")
    dialog.get_by_role("button", name="Resubmit").dblclick()
    expect(dialog.get_by_role("alert")).to_contain_text("may not have been applied")
    dialog.get_by_role("button", name="Close").click()
    confirm_action(open_dialog(page, "Resubmit"), "Submitted job")

    new_job, old_job = gateway.call("JobService/ListJobs")["jobs"]
    assert new_job["definition"] == old_job["definition"]
    expect(find_field(page, "Id")).to_have_text(new_job["id"])


def test_resubmission_that_would_be_rejected_cannot_be_confirmed(page, gateway):
    job_id = submit_pending_job(gateway)
    gateway.call("JobService/CancelJob", id=job_id)
    gateway.call("QueueService/UpdateQueues", properties={"root.etl.state": "STOPPED"})
    open_view(page, gateway, f"job?id={job_id}")

    dialog = open_dialog(page, "Resubmit")
    expect(dialog).to_contain_text(re.compile("would now reject.*stopped", re.IGNORECASE))
    expect(dialog.get_by_role("button", name="Resubmit")).to_be_disabled()


def test_queue_is_paused_and_resumed(page, gateway):
    gateway.submit_job(build_task_job("load", "alice", "adhoc"))
    open_view(page, gateway, "queue?path=analytics")
    dialog = open_dialog(page, "Pause")
    expect(dialog).to_contain_text("Keep running 1 job")
    dialog.get_by_label("Reason").fill("Audit")
    confirm_action(dialog, "Paused root.analytics")
    job_id = gateway.submit_job(build_task_job("load", "alice", "adhoc"))
    assert "paused (Audit)" in gateway.get_job(job_id)["message"]

    switch_view(page, "queue?path=adhoc")
    expect(page.locator(".heading")).to_contain_text("A parent queue is paused")

    switch_view(page, "queue?path=analytics")
    confirm_action(open_dialog(page, "Resume"), "Resumed root.analytics.")
    gateway.wait_for_state(job_id, "ASSIGNED")


def test_queue_rollback_shows_its_changes_and_rejects_a_stale_preview(page, gateway):
    gateway.call("QueueService/UpdateQueues", properties={"root.etl.user-limit-factor": "2"})
    open_view(page, gateway, "queue?path=etl")
    dialog = open_dialog(page, "Roll back")
    expect(dialog.locator("tbody tr")).to_contain_text([re.compile("root.etl.*factor2.*1")])

    gateway.call("QueueService/UpdateQueues", properties={"root.etl.user-limit-factor": "3"})
    dialog.get_by_role("button", name="Roll back").click()
    expect(dialog.get_by_role("alert")).to_contain_text("A concurrent change")
    dialog.get_by_role("button", name="Reload preview").click()
    expect(dialog.locator("tbody tr")).to_contain_text([re.compile("root.etl.*factor3.*1")])

    confirm_action(dialog, "at revision 4")
    assert gateway.call("QueueService/GetQueue", path="etl")["queue"]["userLimitFactor"] == 1


def test_cluster_is_cordoned_uncordoned_and_drained(page, gateway):
    gateway.submit_job(build_task_job("load", "alice", "etl", cluster="east"))
    (lease,) = gateway.call("LeaseService/LeaseJobs", cluster="east", request_id="1")["leases"]
    open_view(page, gateway, "clusters")
    page.get_by_role("link", name="east").click()

    dialog = open_dialog(page, "Cordon")
    expect(dialog).to_contain_text(re.compile("1 job.*1 other cluster"))
    dialog.get_by_label("Reason").fill("Kernel upgrade")
    confirm_action(dialog, "Cordoned east")
    expect(page.locator("main .notice")).to_have_text("Kernel upgradeDraining: 1 job left.")

    confirm_action(open_dialog(page, "Uncordon"), "Uncordoned east")
    assert gateway.get_cluster("east")["state"] == "CLUSTER_STATE_ACTIVE"

    gateway.call("ClusterService/CordonCluster", id="west")
    dialog = open_dialog(page, "Drain")
    expect(dialog).to_contain_text("No other cluster is active")
    confirm_action(dialog, "It is drained when")
    expect(page.locator("td.primary-column")).to_have_text(["load"])

    gateway.call("LeaseService/ReportJobs", reports=[build_report(lease, "JOB_STATE_SUCCEEDED")])
    page.go_back()
    expect(page.locator("main .notice")).to_contain_text("Drained")


def test_policy_rollback_shows_both_shares_and_rejects_a_stale_preview(page, gateway):
    set_weights(gateway, "root.etl", "First", west=1)
    set_weights(gateway, "root.etl", east=1)
    gateway.submit_job(build_task_job("load", "alice", "etl"))
    open_view(page, gateway, "policy?queue=root.etl")
    dialog = open_dialog(page, "Roll back")
    expect(dialog.get_by_role("listitem")).to_have_text(["east 100%", "west 100%"])
    expect(dialog).to_contain_text("About 1 of the last 1 job would have been rerouted")

    set_weights(gateway, "root.etl", east=1, west=1)
    dialog.get_by_role("button", name="Roll back").click()
    expect(dialog.get_by_role("alert")).to_contain_text("A concurrent change")
    assert len(list_policy_revisions(gateway, "root.etl")) == 3

    dialog.get_by_role("button", name="Reload preview").click()
    expect(dialog.get_by_role("listitem")).to_have_text(["east 50%", "west 50%", "west 100%"])
    confirm_action(dialog, "at revision 4")
    assert list_policy_revisions(gateway, "root.etl")[0]["weights"]["router"] == {"west": 1}


def test_deleted_policy_is_reachable_and_restored_once_despite_a_retry(page, gateway):
    set_weights(gateway, "root.old", west=1)
    gateway.call("PolicyService/DeletePolicy", queue="root.old")
    open_view(page, gateway, "policies")
    page.get_by_role("link", name="Deleted policies").click()
    expect(page.locator(".heading")).to_contain_text("1 in total")
    page.get_by_role("link", name="root.old").click()
    dialog = open_dialog(page, "Roll back")

    drop_next_response(page, "RollbackPolicy")
    for expected_error in ["may not have been applied", "possibly by your previous attempt"]:
        dialog.get_by_role("button", name="Roll back").click()
        expect(dialog.get_by_role("alert")).to_contain_text(expected_error)

    assert [revision.get("deleted") for revision in list_policy_revisions(gateway, "root.old")] == [None, True, None]


def test_views_show_only_the_actions_that_the_user_is_authorized_for(open_page, start_gateway, tmp_path):
    gateway, tokens = start_with_tokens(start_gateway, tmp_path)
    finished_id = gateway.submit_job(build_task_job("done", "alice", "default"))
    finish_attempt(gateway, "SUCCEEDED")
    active_id = gateway.submit_job(build_task_job("load", "alice", "default"))
    views = [f"job?id={finished_id}", f"job?id={active_id}", "cluster?id=east", "queue?path=default"]

    for user, expected_buttons in {
        "alice": [["Resubmit"], ["Cancel job"], [], []],
        "bob": [[], [], [], []],
        "root": [[], ["Cancel job"], ["Cordon", "Drain"], ["Pause"]],
    }.items():
        page = open_page(extra_http_headers={"Authorization": f"Bearer {tokens[user]}"})
        open_view(page, gateway, "clusters")
        for view, expected in zip(views, expected_buttons, strict=True):
            switch_view(page, view)
            expect(page.get_by_role("alert")).to_have_count(0)
            expect(page.locator("main button[aria-haspopup]")).to_have_text(expected)


def test_leaderless_replica_shows_views_and_applies_action_on_retry(page, primary, start_replicas):
    url = primary.create_database()
    (replica,) = start_replicas(url)
    call_with_retry(replica, "QueueService/PauseQueue", path="web")
    job_id = replica.submit_job(build_replica_job())

    # No replica can become the leader with read-only privileges.
    primary.run_sql("REVOKE INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public FROM gate", url)
    wait_until(lambda: not is_leader(replica), "the leader to resign")

    open_view(page, replica, "clusters")
    expect(page.locator(".heading")).to_contain_text("2 clusters")
    open_view(page, replica, f"job?id={job_id}")
    expect(find_section(page, "Why it is pending")).to_contain_text("root.web is paused")

    dialog = open_dialog(page, "Cancel job")
    dialog.get_by_role("button", name="Cancel job").click()
    expect(dialog.get_by_role("alert")).to_contain_text("may not have been applied")

    primary.run_sql("GRANT ALL ON ALL TABLES IN SCHEMA public TO gate", url)
    wait_until(lambda: is_leader(replica), "a leader")
    confirm_action(dialog, "Cancelled job")
