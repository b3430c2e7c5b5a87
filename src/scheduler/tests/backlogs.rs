//! A job that fits is assigned, however many blocked jobs precede it.

use super::scenario::{run_scenario, run_steps};
use crate::scheduler::WorkBudgets;

/// The only GPU is in use, and `filler` has the remaining 7 GiB.
const FULL_GPU_CLUSTER: &str = "
    set_capacity east memory=8g,vcores=8,yarn.io/gpu=1
    submit gpu_job ann a memory=1g,vcores=1,yarn.io/gpu=1
    submit filler cat b 7
    expect_assigned gpu_job filler";

#[test]
fn blocked_jobs_do_not_block_smaller_jobs_of_another_queue_or_the_same_user() {
    run_scenario(&format!(
        "{FULL_GPU_CLUSTER}
         submit_copies 1000 ann a memory=1g,vcores=1,yarn.io/gpu=1
         submit own ann a 1
         submit other bob b 1
         finish filler
         expect_assigned other own"
    ));
}

#[test]
fn blocked_job_does_not_change_the_order_of_its_users_later_jobs() {
    run_scenario(
        "submit j1 cat b 6
         submit filler cat b 2
         submit blocked ann a 3
         submit first bob a 1
         submit second ann a 1
         finish filler
         expect_assigned j1 filler first second",
    );
}

#[test]
fn old_blocked_job_does_not_sort_its_queue_first_in_every_tie() {
    run_scenario(
        "set_capacity east 16
         set_capacity east 8
         submit filler cat b 8
         submit blocked ann a 9x1
         submit b1 bob b 8
         submit a1 ann a 8
         submit a2 ann a 8
         finish filler
         finish a1
         expect_assigned filler a1 b1",
    );
}

#[test]
fn budget_postpones_assignments_to_the_next_cycle() {
    let budget = WorkBudgets::default().assignments;
    let job_count = 2 * budget + 1;
    let mut fixture = run_scenario(&format!(
        "set_capacity east {job_count}
         pause a
         submit_copies {job_count} ann a 1"
    ));

    fixture.scheduler.set_pause("a", None).unwrap();
    run_steps(
        &mut fixture,
        "expect_rejected CANNOT_GO_NOW bob a 1 fail_if_pending",
    );
    for expected_count in [budget, 2 * budget] {
        assert_eq!(fixture.assigned_ids.len(), expected_count);
        assert!(fixture.scheduler.has_postponed_work());
        fixture.commit_cycle();
    }
    assert_eq!(fixture.assigned_ids.len(), job_count);
    assert!(!fixture.scheduler.has_postponed_work());
}
