//! The timeouts of jobs and clusters, and that an outage of the gateway expires none of them.

use std::{sync::Arc, time::Duration};

use rand::{SeedableRng, rngs::StdRng};

use super::scenario::run_scenario;
use crate::{
    pb::{ClusterKind, ClusterState},
    scheduler::{
        ClusterCapabilities, ClusterReport, ConfiguredCluster, DispatchMode, Scheduler,
        SchedulerConfig, SchedulerTime,
    },
};

/// The job `j` is leased and fills the cluster, and the job `next` is pending.
const LEASED_JOB: &str = "
    submit j ann a 8
    lease_tasks east
    submit next bob a 8
    expect_assigned j";

#[test]
fn unclaimed_submitter_job_fails_and_frees_its_quota() {
    run_scenario(
        "submit j ann a 8 submitter
         submit next bob a 8
         advance_clock 44
         expect_assigned j
         advance_clock 1
         expect_state j Failed
         expect_assigned next",
    );
}

#[test]
fn claimed_submitter_job_has_no_claim_timeout() {
    run_scenario(
        "submit j ann a 8 submitter
         advance_clock 44
         lease_job j
         advance_clock 59
         expect_state j Submitted
         expect_no_message j",
    );
}

#[test]
fn claim_timeout_starts_at_the_assignment() {
    run_scenario(
        "submit j ann a 8
         submit s bob a 1 submitter
         advance_clock 100
         finish j
         advance_clock 44
         expect_state s Assigned",
    );
}

#[test]
fn job_with_an_expired_lease_still_uses_quota() {
    run_scenario(&format!(
        "{LEASED_JOB}
         advance_clock 59
         expect_no_message j
         advance_clock 1
         expect_message j not been renewed
         expect_assigned"
    ));
}

#[test]
fn renewal_restarts_the_lease_duration() {
    run_scenario(&format!(
        "{LEASED_JOB}
         advance_clock 59
         renew_lease j
         advance_clock 59
         expect_no_message j
         advance_clock 1
         expect_message j not been renewed"
    ));
}

#[test]
fn late_renewal_is_accepted() {
    run_scenario(&format!(
        "{LEASED_JOB}
         advance_clock 60
         renew_lease j
         expect_no_message j
         advance_clock 3599
         expect_state j Submitted"
    ));
}

#[test]
fn late_renewal_is_accepted_after_a_restart() {
    run_scenario(&format!(
        "{LEASED_JOB}
         advance_clock 60
         restart_after 1
         renew_lease j
         expect_no_message j"
    ));
}

#[test]
fn cancellation_frees_no_quota_until_the_job_has_stopped() {
    run_scenario(&format!(
        "{LEASED_JOB}
         cancel j
         expect_assigned
         finish j
         expect_assigned next"
    ));
}

#[test]
fn job_is_lost_after_an_hour_without_a_report() {
    run_scenario(&format!(
        "{LEASED_JOB}
         advance_clock 3599
         expect_assigned
         advance_clock 1
         expect_state j Lost
         expect_assigned next"
    ));
}

#[test]
fn declared_lost_job_frees_its_quota() {
    run_scenario(&format!(
        "{LEASED_JOB}
         declare_lost j
         expect_state j Lost
         expect_assigned next"
    ));
}

#[test]
fn recovered_job_uses_quota_and_can_be_cancelled() {
    run_scenario(&format!(
        "{LEASED_JOB}
         declare_lost j
         renew_lease j
         expect_state j Lost
         expect_allocated east 16
         cancel j
         expect_allocated east 16
         finish j
         expect_allocated east 8"
    ));
}

#[test]
fn lost_job_that_was_cancelled_is_stopped_when_it_is_recovered() {
    run_scenario(&format!(
        "{LEASED_JOB}
         declare_lost j
         cancel j
         expect_message j if it reappears
         expect_allocated east 8
         restart_after 1
         renew_lease j
         expect_message j cancelled
         expect_stopping j"
    ));
}

#[test]
fn late_outcome_replaces_the_lost_state() {
    run_scenario(&format!(
        "{LEASED_JOB}
         declare_lost j
         finish j
         expect_state j Succeeded
         expect_allocated east 8"
    ));
}

#[test]
fn job_recovered_on_a_removed_cluster_uses_quota_when_the_cluster_registers_again() {
    run_scenario(
        "submit j ann a 8
         lease_tasks east
         declare_lost j
         remove_cluster east
         renew_lease j
         set_capacity east 8
         expect_allocated east 8
         finish j
         expect_allocated east 0",
    );
}

#[test]
fn three_missed_heartbeats_make_a_cluster_unreachable() {
    run_scenario(
        "stop_heartbeats east
         advance_clock 30
         expect_cluster_state east Active
         advance_clock 1
         expect_cluster_state east Unreachable
         submit j ann a 1
         expect_assigned
         set_capacity east 8
         expect_assigned j",
    );
}

#[test]
fn dispatched_job_remains_on_an_unreachable_cluster() {
    run_scenario(
        "submit j ann a 8
         lease_tasks east
         set_capacity west 8
         stop_heartbeats east
         advance_clock 31
         expect_cluster j east
         expect_assigned j",
    );
}

#[test]
fn undispatched_job_is_reassigned_from_an_unreachable_cluster() {
    run_scenario(
        "submit j ann a 8
         set_capacity west 8
         stop_heartbeats east
         advance_clock 31
         expect_cluster j west",
    );
}

#[test]
fn pending_job_fails_after_max_wait() {
    run_scenario(
        "submit j ann a 8
         submit w bob a 1 max_wait=10
         advance_clock 9
         expect_state w Queued
         advance_clock 1
         expect_state w Failed
         expect_message w max_wait",
    );
}

#[test]
fn max_runtime_counts_from_the_start_and_requests_a_stop() {
    run_scenario(
        "submit j ann a 8 max_runtime=10
         lease_tasks east
         advance_clock 20
         report_usage j 8
         advance_clock 9
         expect_no_message j
         advance_clock 1
         expect_message j max_runtime
         expect_state j Running",
    );
}

#[test]
fn max_runtime_counts_from_the_first_renewal() {
    run_scenario(
        "submit j ann a 8 max_runtime=10
         lease_tasks east
         advance_clock 20
         renew_lease j
         advance_clock 9
         report_usage j 8
         expect_no_message j
         advance_clock 1
         expect_message j max_runtime",
    );
}

#[test]
fn max_runtime_counts_from_the_first_report_on_a_lost_job() {
    run_scenario(
        "submit j ann a 8 max_runtime=10
         lease_tasks east
         declare_lost j
         advance_clock 20
         report_usage j 8
         advance_clock 9
         expect_message j lost
         advance_clock 1
         expect_message j max_runtime",
    );
}

#[test]
fn outage_does_not_expire_a_claim() {
    run_scenario(
        "submit j ann a 8 submitter
         advance_clock 44
         restart_after 9999
         advance_clock 44
         expect_state j Assigned
         advance_clock 1
         expect_state j Failed",
    );
}

#[test]
fn outage_does_not_expire_a_lease() {
    run_scenario(&format!(
        "{LEASED_JOB}
         advance_clock 59
         restart_after 9999
         advance_clock 59
         expect_no_message j
         advance_clock 1
         expect_message j not been renewed"
    ));
}

#[test]
fn outage_does_not_make_a_job_lost() {
    run_scenario(&format!(
        "{LEASED_JOB}
         advance_clock 3599
         restart_after 9999
         advance_clock 3599
         expect_state j Submitted
         advance_clock 1
         expect_state j Lost"
    ));
}

#[test]
fn outage_does_not_expire_a_heartbeat() {
    run_scenario(
        "stop_heartbeats east
         advance_clock 30
         restart_after 9999
         advance_clock 30
         expect_cluster_state east Active
         advance_clock 1
         expect_cluster_state east Unreachable",
    );
}

#[test]
fn polled_cluster_is_unreachable_after_two_missed_polls() {
    let kind = ClusterKind::Yarn;
    let cluster = ConfiguredCluster {
        id: "east".into(),
        kind,
        max_poll_duration: Duration::from_secs(70),
        ..ConfiguredCluster::default()
    };
    let capabilities = ClusterCapabilities {
        dispatch_mode: DispatchMode::Push,
        ..ClusterCapabilities::LEASE
    };
    let config = SchedulerConfig {
        clusters: vec![cluster],
        driver_capabilities: [(kind, capabilities)].into(),
        ..SchedulerConfig::default()
    };

    let mut scheduler = Scheduler::new(Arc::new(config), StdRng::seed_from_u64(1));
    scheduler.begin_leadership();
    scheduler
        .report_cluster("east", kind, ClusterReport::default())
        .unwrap();

    for (seconds, expected) in [
        (31, ClusterState::Active),
        (140, ClusterState::Active),
        (141, ClusterState::Unreachable),
    ] {
        scheduler.set_time(SchedulerTime {
            unix_time_ms: 0,
            leader_uptime: Duration::from_secs(seconds),
        });
        scheduler.tick();

        let cluster = scheduler.state().get_cluster("east").unwrap();
        assert_eq!(cluster.state(), expected, "after {seconds} s");
    }
}
