//! SIGKILL under load, and a full disk.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use nix::sys::signal::Signal;
use schedgate::pb::JobState;

use super::support::{get_root_usage_mb, list_jobs, start_with_capacity, try_submit_task};
use crate::harness::TestGateway;

const REQUEST_COUNT: usize = 600;
const CONCURRENCY: usize = 32;

/// The job id that the gateway returned, by request id.
type AcknowledgedJobs = BTreeMap<String, String>;

/// Sends the same requests on every call, and kills the gateway once `kill_threshold` jobs are acknowledged.
async fn submit_until_killed(
    gateway: &TestGateway,
    acknowledged_jobs: &mut AcknowledgedJobs,
    kill_threshold: usize,
) {
    let submissions = stream::iter(0..REQUEST_COUNT).map(async |index| {
        let user = ["alice", "bob", "carol"][index % 3];
        let request_id = format!("request-{index}");
        let result = try_submit_task(gateway, user, &request_id).await;
        (request_id, result)
    });
    let mut results = submissions.buffer_unordered(CONCURRENCY);

    while let Some((request_id, result)) = results.next().await {
        let Ok(job) = result else {
            continue;
        };
        let first_job_id = acknowledged_jobs
            .entry(request_id)
            .or_insert(job.id.clone());
        assert_eq!(*first_job_id, job.id, "a retry created a second job");

        if acknowledged_jobs.len() >= kill_threshold {
            gateway.send_signal(Signal::SIGKILL);
        }
    }
}

#[tokio::test]
async fn sigkill_under_load_loses_no_job_duplicates_none_and_exceeds_no_limit() {
    let mut gateway = start_with_capacity(10).await;
    let mut acknowledged_jobs = AcknowledgedJobs::new();

    for kill_threshold in [100, 200, 300, 400, 500] {
        submit_until_killed(&gateway, &mut acknowledged_jobs, kill_threshold).await;
        gateway.restart().await;

        let stored_jobs = list_jobs(&gateway, Default::default()).await;
        let stored_ids: BTreeMap<_, _> = stored_jobs
            .iter()
            .map(|job| (&job.request_id, &job.id))
            .collect();
        assert_eq!(
            stored_ids.len(),
            stored_jobs.len(),
            "a request id has two jobs"
        );
        for (request_id, job_id) in &acknowledged_jobs {
            assert_eq!(stored_ids[request_id], job_id);
        }

        let assigned_jobs = stored_jobs
            .iter()
            .filter(|job| job.state() == JobState::Assigned);
        assert_eq!(assigned_jobs.count(), 10);
        assert_eq!(get_root_usage_mb(&gateway).await, 10 * 1024);
    }
}

/// Sets the soft `RLIMIT_FSIZE` of the gateway, and returns the previous one. `None` means unlimited.
#[cfg(target_os = "linux")]
fn set_file_size_limit(gateway: &TestGateway, max_bytes: Option<u64>) -> Option<u64> {
    use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

    let pid = Pid::from_raw(gateway.pid().as_raw());
    let limit = Rlimit {
        current: max_bytes,
        ..getrlimit(Resource::Fsize)
    };
    prlimit(pid, Resource::Fsize, limit).unwrap().current
}

/// A file size limit fails writes as a full disk does, and unlike a small file system it needs no privilege.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn full_disk_rejects_writes_loses_nothing_and_recovers_automatically() {
    use tonic::Code;
    use tonic_types::StatusExt;

    use super::support::{count_jobs, explain_job, get_queue, submit_task};
    use crate::harness::wait_until;

    let gateway = start_with_capacity(1).await;
    let assigned_job = submit_task(&gateway, "alice").await;
    let pending_job = submit_task(&gateway, "alice").await;

    let original_limit = set_file_size_limit(&gateway, Some(1));
    for _ in 0..3 {
        let result = try_submit_task(&gateway, "bob", "retried").await;
        let status = result.unwrap_err();
        assert_eq!(status.code(), Code::Unavailable, "{status}");
        assert!(status.get_details_retry_info().is_some(), "{status}");
    }

    let root_queue = get_queue(&gateway, "root").await;
    assert_eq!(root_queue.running_jobs, 1);
    assert_eq!(root_queue.waiting_jobs, 1);
    assert_eq!(gateway.get_job(&assigned_job.id).await, assigned_job);
    let explanation = explain_job(&gateway, &pending_job.id).await;
    assert_eq!(explanation.place_in_line, 0);
    assert_eq!(explanation.summary, pending_job.message);

    set_file_size_limit(&gateway, original_limit);
    let poll = async || try_submit_task(&gateway, "bob", "retried").await.ok();
    wait_until("a write to succeed", poll).await;
    assert_eq!(count_jobs(&gateway).await, 3);
}
