//! Jobs on node labels: stages on different labels, and labels that also run unlabelled work.

use super::scenario::run_scenario;

/// The queue `a` may use all of the label `core`, which has 4 GiB on `east`.
const LABELLED_CLUSTER: &str = "
    set_queues root.accessible-node-labels.core.capacity=100 root.a.accessible-node-labels.core.capacity=100
    add_label east core 4";

#[test]
fn exclusive_label_admits_no_unlabelled_job() {
    run_scenario(&format!(
        "{LABELLED_CLUSTER}
         submit j1 ann a 8
         submit j2 ann a 1
         expect_assigned j1"
    ));
}

#[test]
fn non_exclusive_label_shares_its_capacity_with_unlabelled_jobs() {
    run_scenario(&format!(
        "{LABELLED_CLUSTER}
         share_label east core
         submit j1 ann a 11x1
         submit labelled ann a 2 partition=core
         expect_assigned j1
         finish j1
         expect_assigned labelled
         submit j2 ann a 11x1
         submit j3 ann a 10x1
         expect_assigned j3"
    ));
}

#[test]
fn each_stage_needs_and_uses_capacity_on_its_own_label() {
    run_scenario(&format!(
        "{LABELLED_CLUSTER}
         submit filler ann a 4 partition=core
         submit mixed ann a 8 master_partition=core
         expect_assigned filler
         finish filler
         expect_assigned mixed
         expect_allocated east 8
         submit too_large ann a 4 partition=core
         submit rest ann a 3 partition=core
         expect_assigned rest"
    ));
}

#[test]
fn job_bypassed_by_a_job_of_another_label_reserves_capacity() {
    for (label_setting, large_job) in [
        (
            "share_label east core\n submit j2 ann a 4x1",
            "submit large bob a 4 partition=core",
        ),
        (
            "",
            "submit large bob a 1 partition=core master_partition=<DEFAULT_PARTITION> master_instances=4",
        ),
    ] {
        run_scenario(&format!(
            "{LABELLED_CLUSTER}
             {label_setting}
             submit j1 ann a 5
             {large_job}
             submit j3 ann a 1
             advance_clock 300
             expect_reservation east large"
        ));
    }
}
