//! The limits that block a job, and those that reject it.

use super::scenario::{NESTED_QUEUES, run_scenario};

const DOMINANT_CALCULATOR: &str =
    "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";

#[test]
fn user_limit_allows_one_container_above_it() {
    run_scenario(
        "set_queues root.a.user-limit-factor=1
         submit j1 ann a 4
         submit j2 ann a 1
         submit j3 ann a 1
         expect_assigned j1 j2",
    );
}

#[test]
fn user_limit_blocks_two_containers_above_it() {
    run_scenario(
        "set_queues root.a.user-limit-factor=1
         submit j1 ann a 4
         submit j2 ann a 2x1
         expect_assigned j1
         finish j1
         expect_assigned j2",
    );
}

#[test]
fn user_limit_spans_all_clusters() {
    run_scenario(
        "set_capacity east 4
         set_capacity west 4
         set_queues root.a.user-limit-factor=1
         submit j1 ann a 3
         submit j2 ann a 3x1
         expect_assigned j1",
    );
}

#[test]
fn user_limit_grows_with_own_containers() {
    run_scenario(
        "set_queues root.a.minimum-user-limit-percent=10 root.a.user-limit-factor=1
         submit j1 ann a 1
         submit j2 ann a 3x1
         expect_assigned j1 j2",
    );
}

#[test]
fn user_without_usage_has_the_maximum_user_limit() {
    run_scenario(
        "set_queues root.a.minimum-user-limit-percent=10 root.a.user-limit-factor=1
         pause a
         submit j1 ann a 4x1
         submit j2 bob a 4x1
         resume a
         expect_assigned j1 j2",
    );
}

#[test]
fn user_limit_grows_when_another_user_becomes_inactive() {
    run_scenario(
        "set_queues root.a.minimum-user-limit-percent=10 root.a.user-limit-factor=1
         submit j1 ann a 2
         submit large bob a 7
         submit j2 ann a 2x1
         expect_assigned j1
         cancel large
         expect_assigned j2",
    );
}

#[test]
fn user_limit_growth_requeues_a_partly_blocked_user() {
    run_scenario(
        "set_capacity east 16
         set_queues root.a.minimum-user-limit-percent=10 root.a.maximum-capacity=50
         submit j1 ann a 2
         submit big bob a 7
         submit small ann a 2x1
         submit large ann a 7
         expect_assigned j1
         cancel big
         expect_assigned small",
    );
}

#[test]
fn external_usage_counts_against_the_user_limit() {
    run_scenario(
        "set_queues root.a.user-limit-factor=1
         set_external_usage east ann a 5
         submit j1 ann a 1
         submit j2 bob a 1
         expect_assigned j2
         set_external_usage east ann a 4
         expect_assigned j1",
    );
}

#[test]
fn queue_maximum_is_exact_to_one_mebibyte() {
    run_scenario(
        "set_queues root.a.maximum-capacity=50
         submit j1 ann a 4
         submit j2 bob a memory=1,vcores=1
         submit j3 bob b 1
         expect_assigned j1 j3
         finish j1
         expect_assigned j2",
    );
}

#[test]
fn ancestor_maximum_blocks_jobs_of_its_leaves() {
    run_scenario(&format!(
        "set_queues {NESTED_QUEUES} root.p.maximum-capacity=50
         submit j1 ann x 3
         submit j2 bob y 2
         expect_assigned j1
         finish j1
         expect_assigned j2"
    ));
}

#[test]
fn max_parallel_apps_of_a_leaf_blocks_jobs() {
    run_scenario(
        "set_queues root.a.max-parallel-apps=1
         submit j1 ann a 1
         submit j2 bob a 1
         submit j3 bob b 1
         expect_assigned j1 j3
         finish j1
         expect_assigned j2",
    );
}

#[test]
fn max_parallel_apps_of_a_parent_blocks_jobs() {
    run_scenario(&format!(
        "set_queues {NESTED_QUEUES} root.p.max-parallel-apps=1
         submit j1 ann x 1
         submit j2 bob y 1
         expect_assigned j1
         finish j1
         expect_assigned j2"
    ));
}

#[test]
fn max_parallel_apps_of_a_user_spans_all_queues() {
    run_scenario(
        "set_queues user.ann.max-parallel-apps=1
         submit j1 ann a 1
         submit j2 ann b 1
         submit j3 bob b 1
         expect_assigned j1 j3
         finish j1
         expect_assigned j2",
    );
}

#[test]
fn maximum_applications_rejects_a_submission() {
    run_scenario(
        "set_queues root.a.maximum-applications=1
         submit j1 ann a 1
         expect_rejected QUEUE_TOO_MANY_APPLICATIONS bob a 1
         finish j1
         submit j2 bob a 1",
    );
}

#[test]
fn removed_queue_drains_under_its_last_limits_after_a_restart() {
    run_scenario(
        "set_queues root.b.maximum-capacity=50
         submit j1 ann b 4
         submit j2 ann b 1
         set_queues root.queues=a root.a.capacity=100 root.b.capacity=
         expect_rejected job.queue ann b 1
         restart_after 1
         expect_assigned j1
         finish j1
         expect_assigned j2",
    );
}

#[test]
fn stopped_queue_drains_and_rejects_submissions() {
    run_scenario(
        "submit j1 ann b 8
         submit j2 ann b 1
         set_queues root.b.state=STOPPED
         expect_rejected job.queue ann b 1
         finish j1
         expect_assigned j1 j2",
    );
}

#[test]
fn queue_in_observe_mode_blocks_nothing_and_uses_quota() {
    run_scenario(
        "set_queues root.queues=a,shadow root.b.capacity= root.shadow.capacity=50 root.shadow.maximum-capacity=50
         submit j1 ann shadow 6
         submit j2 ann shadow 6
         submit j3 bob a 1
         expect_assigned j1 j2
         expect_allocated east 12
         finish j1
         expect_assigned j3",
    );
}

#[test]
fn job_must_fit_on_one_cluster() {
    run_scenario(
        "set_capacity west 8
         submit j1 ann a 6
         submit j2 ann a 6
         submit j3 ann a 3
         expect_assigned j1 j2",
    );
}

#[test]
fn disk_blocks_jobs_where_it_has_a_capacity() {
    run_scenario(
        "set_capacity east memory=8g,vcores=8,disk-mb=1000,network-mbps=1000
         submit j1 ann a memory=1g,vcores=1,disk-mb=600
         submit j2 ann a memory=1g,vcores=1,disk-mb=600
         expect_assigned j1
         finish j1
         expect_assigned j2",
    );
}

#[test]
fn network_blocks_jobs_where_it_has_a_capacity() {
    run_scenario(
        "set_capacity east memory=8g,vcores=8,disk-mb=1000,network-mbps=1000
         submit j1 ann a memory=1g,vcores=1,network-mbps=600
         submit j2 ann a memory=1g,vcores=1,network-mbps=600
         expect_assigned j1",
    );
}

#[test]
fn disk_and_network_are_ignored_without_a_capacity() {
    run_scenario(
        "submit j1 ann a memory=1g,vcores=1,disk-mb=600
         submit j2 ann a memory=1g,vcores=1,network-mbps=600
         expect_assigned j1 j2",
    );
}

#[test]
fn lease_cluster_counts_vcores_under_the_default_calculator() {
    run_scenario(
        "submit j1 ann a memory=1g,vcores=6
         submit j2 ann a memory=1g,vcores=6
         expect_assigned j1",
    );
}

#[test]
fn default_calculator_ignores_vcores_in_queues_and_where_a_cluster_has_none() {
    run_scenario(
        "remove_cluster east
         set_capacity west memory=8g,vcores=0
         set_queues root.a.maximum-capacity=50
         submit j1 ann a memory=1g,vcores=6
         submit j2 ann a memory=1g,vcores=6
         expect_assigned j1 j2",
    );
}

#[test]
fn dominant_calculator_counts_vcores() {
    run_scenario(&format!(
        "set_queues {DOMINANT_CALCULATOR}
         submit j1 ann a memory=1g,vcores=6
         submit j2 ann a memory=1g,vcores=6
         expect_assigned j1"
    ));
}

#[test]
fn builtin_queue_counts_vcores() {
    run_scenario(
        "use_builtin_queue
         submit j1 ann default memory=1g,vcores=6
         submit j2 ann default memory=1g,vcores=6
         expect_assigned j1",
    );
}

#[test]
fn external_usage_reduces_available_capacity() {
    run_scenario(
        "set_external_usage east eve unknown 7
         submit j1 ann a 2
         expect_assigned
         set_external_usage east eve unknown 6
         expect_assigned j1",
    );
}

#[test]
fn quota_usage_is_the_larger_of_request_and_reported_usage() {
    run_scenario(
        "submit j1 ann a 2
         report_usage j1 7
         submit j2 ann a 2
         expect_assigned j1
         report_usage j1 1
         expect_assigned j2
         expect_allocated east 4",
    );
}

#[test]
fn job_is_pending_and_not_rejected_while_the_cluster_is_cordoned() {
    run_scenario(
        "cordon east
         submit j1 ann a 8
         expect_assigned",
    );
}

#[test]
fn fail_if_pending_rejects_a_blocked_job() {
    run_scenario(
        "submit j1 ann a 8 fail_if_pending
         expect_rejected CANNOT_GO_NOW ann a 1 fail_if_pending
         expect_assigned j1",
    );
}

#[test]
fn job_above_every_cluster_capacity_is_rejected() {
    run_scenario(
        "set_capacity west 8
         expect_rejected ABOVE_CLUSTER_CAPACITY ann a 9x1",
    );
}

#[test]
fn job_above_the_queue_maximum_is_rejected() {
    run_scenario(
        "set_queues root.a.maximum-capacity=50
         expect_rejected ABOVE_QUEUE_MAXIMUM ann a 5",
    );
}

#[test]
fn job_above_the_maximum_user_limit_is_rejected() {
    run_scenario(
        "set_queues root.a.user-limit-factor=1
         expect_rejected ABOVE_USER_CEILING ann a 6x1
         submit j ann a 5x1
         expect_assigned j",
    );
}

#[test]
fn job_within_the_peak_capacity_of_24_hours_is_pending() {
    run_scenario(
        "set_capacity east 4
         advance_clock 82800
         submit j ann a 8
         expect_assigned
         set_capacity east 8
         expect_assigned j",
    );
}

#[test]
fn job_is_rejected_after_the_peak_capacity_expires() {
    run_scenario(
        "set_capacity east 4
         advance_clock 90000
         expect_rejected ABOVE_CLUSTER_CAPACITY ann a 8",
    );
}

#[test]
fn no_job_is_rejected_before_a_cluster_registers() {
    run_scenario(
        "remove_cluster east
         submit j ann a 9x1
         expect_assigned
         set_capacity east 9
         expect_assigned j",
    );
}

#[test]
fn unschedulable_job_reserves_and_blocks_nothing() {
    run_scenario(
        "set_capacity east 4
         submit large ann a 8
         submit j1 ann a 1
         advance_clock 400
         submit j2 ann a 1
         expect_assigned j1 j2
         expect_no_reservation east",
    );
}

#[test]
fn job_without_an_active_cluster_does_not_make_its_user_active() {
    for removal in ["cordon west", "remove_cluster west"] {
        run_scenario(&format!(
            "set_queues root.a.minimum-user-limit-percent=10
             set_capacity west 1
             set_external_usage west eve unknown 1
             submit j1 ann a 3
             submit pinned bob a 1 cluster=west
             submit j2 ann a 2x1
             expect_assigned j1
             {removal}
             expect_assigned j2"
        ));
    }
}

#[test]
fn unschedulable_job_does_not_make_its_user_active() {
    run_scenario(
        "set_capacity east 16
         set_capacity east 8
         set_queues root.a.minimum-user-limit-percent=10 root.a.user-limit-factor=1
         submit j1 ann a 2
         submit large bob a 9x1
         submit j2 ann a 2x1
         expect_assigned j1 j2",
    );
}
