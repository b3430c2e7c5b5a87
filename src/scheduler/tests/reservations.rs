//! Backfill, and the reservations that prevent it from starving a large job.

use super::scenario::{NESTED_QUEUES, run_scenario, run_steps};

/// The job `large` has just been bypassed, and 4 GiB are available.
const BYPASSED_LARGE_JOB: &str = "
    submit j1 ann a 2
    submit large bob a 7
    submit j2 ann a 2
    expect_assigned j1 j2";

#[test]
fn later_jobs_backfill_during_the_backfill_window() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         advance_clock 299
         expect_no_reservation east
         submit j3 ann a 2
         expect_assigned j3"
    ));
}

#[test]
fn capacity_is_reserved_after_the_backfill_window() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         advance_clock 300
         expect_reservation east large
         submit j3 ann a 2
         finish j1
         expect_assigned
         finish j2
         expect_assigned large
         expect_no_reservation east"
    ));
}

#[test]
fn starvation_timer_starts_at_the_first_bypass() {
    run_scenario(
        "submit j1 ann a 2
         submit large bob a 7
         advance_clock 1000
         submit j2 ann a 2
         advance_clock 299
         expect_no_reservation east
         advance_clock 1
         expect_reservation east large",
    );
}

#[test]
fn capacity_beyond_the_reservation_is_still_used() {
    run_scenario(
        "set_queues root.a.maximum-capacity=50
         submit j1 ann a 2
         submit large bob a 3
         submit j2 ann a 1
         advance_clock 300
         submit j3 ann b 4
         submit j4 ann b 1
         expect_assigned j1 j2 j3
         finish j1
         expect_assigned large",
    );
}

#[test]
fn job_blocked_by_its_queue_maximum_does_not_block_other_queues() {
    run_scenario(
        "set_queues root.a.maximum-capacity=50
         submit j1 ann a 2
         submit large bob a 4
         submit j2 ann a 2
         advance_clock 300
         expect_reservation east large
         submit other cat b 4
         expect_assigned j1 j2 other
         submit later cat b 1
         finish j1
         expect_assigned
         finish j2
         expect_assigned large",
    );
}

#[test]
fn higher_priority_replaces_the_reservation_of_its_queue() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         submit between dan b 7
         submit j3 ann a 1
         advance_clock 300
         submit urgent cat a 7 priority=10
         submit j4 ann a 1 priority=5
         advance_clock 300
         expect_reservation east urgent"
    ));
}

#[test]
fn higher_priority_in_the_same_queue_overrides_a_reservation() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         advance_clock 300
         submit j3 ann a 2 priority=1
         expect_assigned j3"
    ));
}

#[test]
fn higher_priority_in_another_queue_does_not_override_a_reservation() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         advance_clock 300
         submit j3 ann b 2 priority=1
         expect_assigned"
    ));
}

#[test]
fn cancellation_frees_the_reserved_capacity() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         advance_clock 300
         submit j3 ann a 2
         expect_assigned
         cancel large
         expect_assigned j3"
    ));
}

#[test]
fn starving_job_blocks_only_its_own_users_later_jobs() {
    run_scenario(
        "set_queues root.a.user-limit-factor=1
         submit j1 ann a 1
         submit large ann a 5x1
         submit j2 ann a 1
         expect_assigned j1 j2
         advance_clock 300
         submit j3 ann a 1
         submit j4 bob a 1
         expect_assigned j4
         expect_no_reservation east
         finish j1
         finish j2
         expect_assigned large
         finish large
         expect_assigned j3",
    );
}

#[test]
fn starving_job_does_not_block_its_users_jobs_on_another_cluster() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         set_capacity west 4
         advance_clock 300
         expect_reservation east large
         submit own bob a 1
         expect_cluster own west"
    ));
}

#[test]
fn job_on_another_cluster_starts_no_starvation_timer() {
    run_scenario(
        "submit j1 ann a 2
         set_capacity west 4
         submit large bob a 7 cluster=east
         submit own bob a 1 cluster=west
         advance_clock 300
         expect_no_reservation east",
    );
}

#[test]
fn priority_change_retains_the_timer_and_the_reservation() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         advance_clock 200
         set_priority large 1
         advance_clock 100
         submit j3 ann a 2
         set_priority large 2
         submit j4 ann a 2 priority=2
         finish j1
         expect_assigned
         finish j2
         expect_assigned large"
    ));
}

#[test]
fn cluster_is_reserved_for_the_oldest_starving_job() {
    run_scenario(
        "submit j1 ann a 2
         submit old bob a 7
         submit new cat a 7
         submit j2 ann a 2
         advance_clock 300
         expect_reservation east old
         cancel old
         expect_reservation east new",
    );
}

#[test]
fn older_job_replaces_the_reservation_of_a_newer_one() {
    run_scenario(
        "pause b
         submit old bob b 7
         submit j1 ann a 2
         submit new cat a 7
         submit j2 ann a 2
         advance_clock 300
         expect_reservation east new
         resume b
         submit j3 ann a 1 priority=1
         advance_clock 300
         expect_reservation east old",
    );
}

#[test]
fn reservation_uses_the_cluster_with_the_smallest_shortfall() {
    run_scenario(
        "set_capacity west 8
         submit j1 ann a 4 cluster=east
         submit j2 ann a 2 cluster=west
         submit large bob a 7
         submit j3 ann a 1 cluster=east
         advance_clock 300
         expect_reservation west large
         expect_no_reservation east
         submit j4 ann a 1
         expect_cluster j4 east",
    );
}

#[test]
fn reservation_moves_to_another_cluster_after_a_cordon() {
    run_scenario(
        "set_capacity west 8
         submit j1 ann a 4 cluster=east
         submit j2 ann a 2 cluster=west
         lease_tasks west
         submit large bob a 7
         submit j3 ann a 1 cluster=east
         advance_clock 300
         cordon west
         expect_no_reservation west
         expect_reservation east large",
    );
}

#[test]
fn reservation_also_counts_against_the_queue_maximum() {
    run_scenario(
        "set_capacity west 8
         set_queues root.a.maximum-capacity=50
         submit j1 ann a 2 cluster=east
         submit large bob a 7
         submit j2 ann a 2 cluster=east
         advance_clock 300
         submit j3 ann a 1
         expect_assigned j1 j2
         finish j1
         finish j2
         expect_assigned large j3",
    );
}

#[test]
fn reservation_without_progress_expires_for_its_timeout() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         advance_clock 300
         submit j3 ann a 1
         advance_clock 3599
         expect_assigned
         advance_clock 1
         expect_no_reservation east
         expect_assigned j3
         advance_clock 3599
         expect_no_reservation east
         advance_clock 1
         expect_reservation east large"
    ));
}

#[test]
fn progress_restarts_the_reservation_timeout() {
    run_scenario(&format!(
        "{BYPASSED_LARGE_JOB}
         advance_clock 300
         advance_clock 3000
         finish j1
         advance_clock 3000
         expect_reservation east large"
    ));
}

#[test]
fn reservation_remains_while_its_user_is_at_max_parallel_apps() {
    run_scenario(
        "set_queues user.bob.max-parallel-apps=1
         submit j1 ann a 4
         submit large bob a 6
         submit j2 ann a 1
         advance_clock 300
         finish j2
         set_capacity west 1
         submit own bob b 1
         expect_reservation east large
         finish j1
         submit j3 ann a 4
         finish own
         expect_assigned j1 j2 own large",
    );
}

/// Each minute a small job arrives and the previous one finishes, so the cluster is never idle.
#[test]
fn large_job_is_assigned_despite_a_continuous_stream_of_small_jobs() {
    let deep_queues = format!(
        "{NESTED_QUEUES} root.queues=a,p,q root.p.capacity=25 root.q.capacity=25 root.q.queues=z root.q.z.capacity=100"
    );
    let three_queues = "root.queues=a,b,c root.b.capacity=25 root.c.capacity=25";

    // The small jobs alternate between the two entries of each case.
    for (case, queues, small_jobs) in [
        ("same user", "", ["ann a 1", "ann a 1"]),
        ("other user", "", ["bob a 1", "bob a 1"]),
        (
            "fair queue",
            "root.a.ordering-policy=fair",
            ["bob a 1", "cat a 1"],
        ),
        ("other queue", "", ["bob b 1", "bob b 1"]),
        ("deeper queues", &deep_queues, ["bob x 1", "bob z 1"]),
        (
            "higher priority in other queues",
            three_queues,
            ["bob b 1 priority=1", "bob c 1 priority=1"],
        ),
    ] {
        let mut fixture = run_scenario(&format!(
            "set_queues {queues}
             submit small0 {}
             submit large ann a 8",
            small_jobs[0]
        ));

        let assignment_minute = (1..20).find(|minute| {
            let steps = format!(
                "advance_clock 60
                 submit small{minute} {}
                 finish small{}",
                small_jobs[minute % 2],
                minute - 1
            );
            run_steps(&mut fixture, &steps);
            fixture.get_job("large").uses_quota()
        });
        assert_eq!(assignment_minute, Some(6), "{case}");
    }
}
