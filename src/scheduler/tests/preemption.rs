//! Preemption. A tick, which `advance_clock` causes, starts it.

use super::{
    fixture::SchedulerFixture,
    scenario::{NESTED_QUEUES, run_scenario, run_steps},
};
use crate::{job::to_public_proto, pb::EndReason};

const PREEMPTIBLE: &str = "schedgate.root.preemptible=true";

/// Runs `steps` after the running jobs `b1` to `b4`, of 2 GiB each, have filled the cluster from the queue `b`.
fn run_with_borrower(properties: &str, steps: &str) -> SchedulerFixture {
    run_scenario(&format!(
        "set_queues {properties}
        submit b1 bob b 2
        submit b2 bob b 2
        submit b3 bob b 2
        submit b4 bob b 2 max_attempts=2
        lease_tasks east
        expect_assigned b1 b2 b3 b4
        {steps}"
    ))
}

fn list_victims(fixture: &mut SchedulerFixture, name: &str) -> Vec<String> {
    let job_id = fixture.ids_by_name[name];
    let victims = fixture.scheduler.explain_job(job_id).unwrap().victims;
    let names = victims.iter().map(|job| fixture.get_name(job.id()));
    names.map(str::to_owned).collect()
}

#[test]
fn capacity_is_reserved_until_every_victim_has_stopped() {
    let mut fixture = run_with_borrower(PREEMPTIBLE, "submit a1 ann a 4");
    assert_eq!(list_victims(&mut fixture, "a1"), ["b4", "b3"]);

    run_steps(
        &mut fixture,
        "expect_all_stopping
        advance_clock 1
        expect_all_stopping b3 b4
        expect_allocated east 8
        report_stopped b4
        expect_state b4 Queued
        submit urgent ann a 2 priority=100
        advance_clock 1
        expect_assigned",
    );
    assert_eq!(list_victims(&mut fixture, "a1"), ["b3"]);

    run_steps(&mut fixture, "report_stopped b3\nexpect_assigned a1");
    let victim = to_public_proto(&fixture.get_job("b3"));
    assert_eq!(victim.end_reason(), EndReason::Preempted);
    let expected = format!("preempted for job {} of root.a", fixture.ids_by_name["a1"]);
    assert_eq!(victim.message, expected);
    assert_eq!(fixture.get_job("b4").get_attempt_number(), 2);
}

#[test]
fn nothing_is_preempted_unless_every_condition_holds() {
    for (properties, job) in [
        ("", "2"),
        ("schedgate.root.a.preemptible=true", "2"),
        (PREEMPTIBLE, "5"),
        (PREEMPTIBLE, "memory=1g,vcores=5"),
        (&format!("{PREEMPTIBLE} schedgate.root.b.mode=observe"), "2"),
        (&format!("{PREEMPTIBLE} root.max-parallel-apps=4"), "2"),
        // The guarantee of `b` is 5 GiB, so only one of its jobs can be preempted.
        (
            &format!("{PREEMPTIBLE} root.a.capacity=37.5 root.b.capacity=62.5"),
            "3",
        ),
    ] {
        let steps = format!("submit a1 ann a {job}\nadvance_clock 1\nexpect_no_reservation east");
        let mut fixture = run_with_borrower(properties, &steps);

        assert_eq!(
            list_victims(&mut fixture, "a1"),
            [""; 0],
            "{properties} {job}"
        );
        run_steps(&mut fixture, "expect_all_stopping");
    }
}

/// The example in `docs/concepts.md`.
#[test]
fn victims_have_lowest_priority_and_are_fewest_and_newest() {
    for (size, expected_victims) in [("2", "D"), ("4", "B"), ("8", "A B"), ("2x5", "")] {
        run_scenario(&format!(
            "set_queues {PREEMPTIBLE}
            set_capacity east 16
            submit A bob b 4
            submit B bob b 4
            submit C bob b 2
            submit D bob b 2
            submit E bob b 4 priority=5
            lease_tasks east
            submit a1 ann a {size}
            advance_clock 1
            expect_all_stopping {expected_victims}"
        ));
    }
}

#[test]
fn only_jobs_that_reduce_the_shortfall_are_preempted() {
    run_scenario(&format!(
        "set_queues {PREEMPTIBLE}
        set_capacity east memory=8g,vcores=8,gpu=1
        submit gpu bob b memory=1g,vcores=1,gpu=1
        submit b1 bob b 4
        submit b2 bob b 1
        lease_tasks east
        submit a1 ann a memory=1g,vcores=1,gpu=1
        advance_clock 1
        expect_all_stopping gpu"
    ));
}

#[test]
fn preemptor_does_not_use_capacity_freed_on_another_cluster() {
    run_scenario(&format!(
        "set_queues {PREEMPTIBLE}
        set_capacity west 4
        submit b1 bob b 6 cluster=east
        submit b3 bob b 4 cluster=west
        submit b2 bob b 2 cluster=east
        lease_tasks east
        lease_tasks west
        submit a1 ann a 2
        submit a2 ann a 4 cluster=west
        advance_clock 1
        expect_reservation east a1
        expect_reservation west a2
        set_priority a1 1
        report_stopped b3
        expect_state a1 Queued
        expect_cluster a2 west"
    ));
}

#[test]
fn several_jobs_preempt_concurrently_up_to_their_guarantee() {
    run_with_borrower(
        PREEMPTIBLE,
        "submit a1 ann a 1
        submit a2 ann a 1
        submit a3 ann a 2
        submit a4 ann a 1
        advance_clock 1
        expect_all_stopping b3 b4
        report_stopped b3
        expect_assigned a1 a2
        report_stopped b4
        expect_assigned a3
        advance_clock 1
        expect_all_stopping",
    );
}

#[test]
fn backlog_that_cannot_preempt_does_not_block_later_preemptor() {
    run_with_borrower(
        &format!("{PREEMPTIBLE} root.a.capacity=37.5 root.b.capacity=62.5"),
        "submit_copies 100 ann a 3
        submit small ann a 2
        advance_clock 1
        expect_reservation east small",
    );
}

#[test]
fn jobs_of_queue_with_small_surplus_do_not_exhaust_candidate_limit() {
    // `b` is 1 GiB above its guarantee, and its jobs are the first candidates.
    run_scenario(&format!(
        "set_queues {PREEMPTIBLE} root.queues=a,b,c root.a.capacity=25 root.b.capacity=50 root.c.capacity=25
        set_capacity east 2048
        submit c1 cat c 1019x1 priority=1
        submit c3 cat c 4 priority=1
        submit_copies 1025 bob b 1
        lease_tasks east
        expect_allocated east 2048
        submit a1 ann a 4
        advance_clock 1
        expect_reservation east a1
        expect_all_stopping c3"
    ));
}

#[test]
fn undispatched_victim_is_requeued_in_same_attempt() {
    run_scenario(&format!(
        "set_queues {PREEMPTIBLE}
        submit b1 bob b 4
        submit b2 bob b 4
        submit a1 ann a 4
        advance_clock 1
        expect_state b2 Queued
        expect_assigned b1 b2 a1"
    ));
}

#[test]
fn victim_that_succeeds_while_stopping_has_succeeded() {
    run_with_borrower(
        PREEMPTIBLE,
        "submit a1 ann a 2
        advance_clock 1
        expect_all_stopping b4
        finish b4
        expect_state b4 Succeeded
        expect_assigned a1",
    );
}

#[test]
fn restart_retains_reservation_and_selects_no_other_victim() {
    run_with_borrower(
        PREEMPTIBLE,
        "submit a1 ann a 4
        advance_clock 1
        report_stopped b4
        restart_after 3600
        expect_reservation east a1
        advance_clock 1
        expect_all_stopping b3
        expect_assigned
        report_stopped b3
        expect_assigned a1",
    );
}

#[test]
fn victim_that_never_stops_is_replaced_after_timeout() {
    let renew_and_wait = "renew_lease b1\nrenew_lease b2\nrenew_lease b3\nadvance_clock 50\n";
    run_with_borrower(
        PREEMPTIBLE,
        &format!(
            "submit a1 ann a 2
            advance_clock 1
            {}
            expect_all_stopping b4
            {renew_and_wait}
            expect_all_stopping b3 b4
            report_stopped b3
            expect_assigned a1",
            renew_and_wait.repeat(12)
        ),
    );
}

#[test]
fn next_job_reuses_victims_of_cancelled_preemptor() {
    run_with_borrower(
        PREEMPTIBLE,
        "submit a1 ann a 2
        advance_clock 1
        cancel a1
        expect_no_reservation east
        submit a2 ann a 2
        advance_clock 1
        expect_all_stopping b4
        report_stopped b4
        expect_assigned a2",
    );
}

#[test]
fn preemptor_assigned_to_another_cluster_frees_its_reservation() {
    run_with_borrower(
        PREEMPTIBLE,
        "submit a1 ann a 2
        advance_clock 1
        set_capacity west 2
        expect_cluster a1 west
        expect_no_reservation east
        report_stopped b4
        expect_assigned a1 b4",
    );
}

#[test]
fn reservation_ends_when_its_cluster_is_cordoned() {
    run_with_borrower(
        PREEMPTIBLE,
        "submit a1 ann a 2
        advance_clock 1
        expect_reservation east a1
        cordon east
        advance_clock 1
        expect_no_reservation east",
    );
}

#[test]
fn preemptor_counts_against_limits_of_later_jobs() {
    for limit in [
        "root.a.max-parallel-apps=1",
        "user.ann.max-parallel-apps=1",
        "root.a.user-limit-factor=0.5",
    ] {
        run_with_borrower(
            &format!("{PREEMPTIBLE} {limit}"),
            "submit a1 ann a 2x2
            advance_clock 1
            set_capacity west 1
            submit a2 ann a 1
            report_stopped b3
            expect_assigned
            report_stopped b4
            expect_assigned a1",
        );
    }
}

#[test]
fn sibling_is_preempted_under_maximum_of_shared_parent() {
    run_scenario(&format!(
        "set_queues {NESTED_QUEUES} root.p.maximum-capacity=50 schedgate.root.p.preemptible=true
        submit y1 bob y 2
        submit y2 bob y 2
        lease_tasks east
        submit x1 ann x 2
        advance_clock 1
        expect_all_stopping y2
        report_stopped y2
        expect_assigned y1 y2 x1"
    ));
}

#[test]
fn parent_usage_is_not_reduced_below_its_guarantee() {
    run_scenario(&format!(
        "set_queues {NESTED_QUEUES} {PREEMPTIBLE}
        submit y1 bob y 2
        submit y2 bob y 2
        lease_tasks east
        set_external_usage east eve other 4
        submit a1 ann a 2
        advance_clock 1
        expect_all_stopping"
    ));
}

#[test]
fn guarantee_overrides_reservation_only_of_preemptible_borrower() {
    for (preemptible_queue, expected_state) in [("b", "Assigned"), ("a", "Queued")] {
        run_scenario(&format!(
            "set_queues schedgate.root.{preemptible_queue}.preemptible=true
            submit b1 bob b 4
            submit large bob b 8
            submit b2 bob b 1
            advance_clock 301
            expect_reservation east large
            submit a1 ann a 2
            advance_clock 1
            expect_state a1 {expected_state}"
        ));
    }
}
