//! Clusters that scale down, scale to zero and scale up again.

use super::scenario::run_scenario;

/// The job `large` has reserved `east`, where 4 GiB are available.
const RESERVED_LARGE_JOB: &str = "
    submit j1 ann a 2
    submit large bob a 8
    submit j2 ann a 2
    lease_tasks east
    advance_clock 300
    expect_assigned j1 j2
    expect_reservation east large";

#[test]
fn job_is_pending_and_not_rejected_while_capacity_is_zero() {
    run_scenario(
        "set_capacity east 0
         submit j ann a 8
         expect_assigned
         set_capacity east 8
         expect_assigned j",
    );
}

#[test]
fn cluster_without_a_known_peak_rejects_no_job() {
    run_scenario(
        "set_capacity west 0
         submit first ann a 9x1
         set_capacity east 0
         advance_clock 90000
         submit second ann a 9x1
         expect_assigned
         set_capacity east 18
         expect_assigned first second",
    );
}

#[test]
fn overcommitted_cluster_does_not_block_assignment_to_another() {
    run_scenario(
        "submit j1 ann a 8
         lease_tasks east
         set_capacity west 8
         set_capacity east 0
         submit j2 ann a 8
         expect_cluster j2 west",
    );
}

#[test]
fn undispatched_jobs_are_requeued_until_the_remaining_jobs_fit() {
    run_scenario(
        "submit leased ann a 2
         lease_tasks east
         submit old ann a 2
         submit new ann a 2
         submit urgent ann a 2 priority=1
         set_capacity west 2
         set_capacity east 6
         expect_cluster leased east
         expect_cluster old east
         expect_cluster urgent east
         expect_cluster new west",
    );
}

#[test]
fn reservation_is_retained_within_the_capacity_loss_timeout() {
    run_scenario(&format!(
        "{RESERVED_LARGE_JOB}
         set_capacity east 6
         submit j3 ann a 1
         advance_clock 29
         set_capacity east 8
         finish j1
         finish j2
         expect_assigned large"
    ));
}

#[test]
fn reservation_ends_at_the_capacity_loss_timeout_and_is_recreated_without_a_new_backfill_window() {
    run_scenario(&format!(
        "{RESERVED_LARGE_JOB}
         set_capacity east 6
         submit j3 ann a 1
         advance_clock 30
         expect_no_reservation east
         expect_assigned j3
         set_capacity east 8
         advance_clock 1
         expect_reservation east large"
    ));
}

#[test]
fn user_becomes_active_again_when_the_cluster_scales_up() {
    run_scenario(
        "set_capacity east 16
         set_capacity east 8
         set_queues root.a.minimum-user-limit-percent=10 root.a.maximum-capacity=100
         submit j1 ann a 3
         submit large bob a 9x1
         lease_tasks east
         set_capacity east 9
         submit j2 ann a 2x1
         expect_assigned j1
         set_capacity east 8
         expect_assigned j2",
    );
}

#[test]
fn usage_returns_to_zero_after_the_largest_reports() {
    let job_count = 20;
    let mut steps = String::new();
    for index in 0..job_count {
        steps += &format!("submit j{index} ann a memory=1,vcores=0.001\n");
    }
    for index in 0..job_count {
        steps += &format!("report_usage j{index} memory={},vcores=1\n", i64::MAX / 4);
    }
    for index in 0..job_count {
        steps += &format!("finish j{index}\n");
    }

    let fixture = run_scenario(&format!("{steps} expect_allocated east 0"));
    let usage = fixture.scheduler.state().usage.get_queue("root");
    assert_eq!(usage.get_used("").memory_mb, 0);
}
