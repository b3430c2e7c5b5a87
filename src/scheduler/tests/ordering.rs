//! The order in which pending jobs are assigned, among queues and within one.

use super::scenario::{NESTED_QUEUES, run_scenario};

#[test]
fn queue_with_the_lowest_usage_ratio_is_first_regardless_of_age() {
    run_scenario(
        "submit a1 ann a 4
         submit b1 bob b 2
         submit b2 bob b 2
         expect_assigned a1 b1 b2
         submit a2 ann a 2
         submit b3 bob b 2
         finish b1
         expect_assigned b3",
    );
}

#[test]
fn queues_are_ordered_by_ratio_and_not_by_amount() {
    run_scenario(
        "set_queues root.a.capacity=75 root.b.capacity=25
         submit a1 ann a 4
         submit b1 bob b 2
         submit a2 ann a 2
         expect_assigned a1 b1 a2
         submit b2 bob b 2
         submit a3 ann a 2
         finish a2
         expect_assigned a3",
    );
}

#[test]
fn queues_with_equal_ratios_are_ordered_by_age_and_not_priority() {
    run_scenario(
        "submit blocker ann a 8
         expect_assigned blocker
         submit old bob b 2
         submit new ann a 2 priority=9
         finish blocker
         expect_assigned old new",
    );
}

#[test]
fn age_orders_queues_across_candidate_sets() {
    run_scenario(
        "set_capacity west 1
         submit blocker ann a 8
         submit filler ann a 1
         expect_assigned blocker filler
         submit old bob b 8 cluster=east
         submit new ann a 8 priority=9
         cancel filler
         finish blocker
         expect_assigned old",
    );
}

#[test]
fn queues_alternate_as_their_usage_grows() {
    run_scenario(
        "submit blocker ann a 8
         submit a1 ann a 2
         submit a2 ann a 2
         submit b1 bob b 2
         submit b2 bob b 2
         finish blocker
         expect_assigned blocker a1 b1 a2 b2",
    );
}

#[test]
fn queue_without_a_guarantee_is_last() {
    run_scenario(
        "set_queues root.a.capacity=100 root.b.capacity=0 root.b.maximum-applications=9
         submit a1 ann a 6
         submit a2 ann a 2
         submit b1 bob b 2
         submit a3 ann a 2
         finish a2
         expect_assigned a1 a2 a3",
    );
}

#[test]
fn parent_usage_ratio_decides_before_leaf_usage_ratio() {
    run_scenario(&format!(
        "set_queues {NESTED_QUEUES}
         submit x1 ann x 4
         submit a1 bob a 2
         submit a2 bob a 2
         submit y1 cat y 2
         submit a3 bob a 2
         finish a2
         expect_assigned x1 a1 a2 a3"
    ));
}

#[test]
fn paused_queue_assigns_nothing_until_resumed() {
    run_scenario(
        "pause a
         submit a1 ann a 1
         submit b1 ann b 1
         expect_assigned b1
         resume a
         expect_assigned a1",
    );
}

#[test]
fn jobs_of_one_queue_are_ordered_by_priority_then_age() {
    run_scenario(
        "submit blocker ann a 8
         submit old ann a 1
         submit new bob a 1
         submit urgent cat a 1 priority=1
         finish blocker
         expect_assigned blocker urgent old new",
    );
}

#[test]
fn fifo_ordering_ignores_user_usage() {
    run_scenario(
        "submit large ann a 6
         submit filler cat a 2
         submit second ann a 2
         submit first bob a 2
         finish filler
         expect_assigned large filler second",
    );
}

#[test]
fn fair_ordering_prefers_the_user_with_less_usage() {
    run_scenario(
        "set_queues root.a.ordering-policy=fair
         submit large ann a 6
         submit filler cat a 2
         submit second ann a 2
         submit first bob a 2
         finish filler
         expect_assigned large filler first",
    );
}

#[test]
fn reload_applies_fair_ordering_to_pending_jobs() {
    run_scenario(
        "submit large ann a 6
         submit filler cat a 2
         submit second ann a 2
         submit first bob a 2
         set_queues root.a.ordering-policy=fair
         finish filler
         expect_assigned large filler first",
    );
}

#[test]
fn fair_ordering_counts_all_usage_after_a_restart() {
    run_scenario(
        "set_queues root.a.ordering-policy=fair
         submit blocker cat a 8
         submit second ann a 2
         submit large ann a 6 priority=1
         submit filler cat a 2 priority=1
         finish blocker
         submit first bob a 2
         expect_assigned blocker large filler
         restart_after 1
         finish filler
         expect_assigned first",
    );
}

#[test]
fn user_at_the_limit_is_skipped() {
    run_scenario(
        "set_queues root.a.user-limit-factor=0.25
         submit a1 ann a 2
         submit a2 ann a 1
         submit b1 bob a 1
         expect_assigned a1 b1
         finish a1
         expect_assigned a2",
    );
}
