//! Builds a job's environment. It starts empty, so that a job inherits no credential of the agent.

use std::{collections::BTreeMap, env};

use nix::unistd::Uid;

use super::accounts::Account;
use crate::{cli::placement, pb};

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The only variables that a job inherits from the agent.
const INHERITED_VARIABLES: [&str; 4] = ["PATH", "LANG", "LC_ALL", "TZ"];

/// Returns the variables that all instances of `lease` share. Each of these sources overrides the previous ones: the
/// agent, the account, the cluster's settings, the `task`, and the job's identity.
pub fn build_job_environment(
    lease: &pb::Lease,
    task: &pb::TaskLaunch,
    account: &Account,
) -> BTreeMap<String, String> {
    let mut environment = BTreeMap::from([("PATH".to_owned(), DEFAULT_PATH.to_owned())]);
    let is_own_account = account.uid == Uid::effective().as_raw();
    for name in INHERITED_VARIABLES {
        // Another account may be unable to search the agent's directories.
        if name == "PATH" && !is_own_account {
            continue;
        }
        if let Ok(value) = env::var(name) {
            environment.insert(name.to_owned(), value);
        }
    }

    let account_variables = [
        ("USER", account.name.clone()),
        ("LOGNAME", account.name.clone()),
        ("HOME", account.home_directory.display().to_string()),
        ("SHELL", account.shell.display().to_string()),
    ];
    environment.extend(account_variables.map(|(name, value)| (name.to_owned(), value)));
    environment.extend(lease.environment.clone());
    environment.extend(task.environment.clone());

    if let Some(job) = &lease.job {
        let job_variables = [
            (placement::JOB_ID_VARIABLE, job.id.clone()),
            (placement::CLUSTER_VARIABLE, job.cluster.clone()),
            (placement::QUEUE_VARIABLE, lease.cluster_queue.clone()),
            (placement::USER_VARIABLE, job.user.clone()),
            ("SCHEDGATE_ATTEMPT", job.attempt.to_string()),
        ];
        environment.extend(job_variables.map(|(name, value)| (name.to_owned(), value)));
    }
    environment
}
