//! The access rules that depend on the request. Those that depend only on the operation are in its
//! policy.

use crate::{
    error::{Error, Result, truncate_for_message},
    gateway::Caller,
    job::Job,
    scheduler::SchedulingState,
};

/// Maps a job's `user`, or sets it from the credential if it is empty, and returns its groups.
pub fn resolve_effective_user(
    caller: &Caller,
    user: &mut String,
    state: &SchedulingState,
) -> Result<Vec<String>> {
    *user = caller.map_user_name(user).into_owned();
    if user.is_empty() {
        caller.actor().clone_into(user);
    }

    if caller.user() == Some(user) {
        return Ok(get_caller_groups(caller, state).to_vec());
    }
    if !caller.can_impersonate() {
        return Err(Error::Denied(format!(
            "{} may not impersonate {:?}: that requires the service role",
            caller.name(),
            truncate_for_message(user)
        )));
    }
    Ok(state.config.get_groups(user).to_vec())
}

pub fn authorize_queue_update(
    caller: &Caller,
    queue_path: &str,
    state: &SchedulingState,
) -> Result<()> {
    if is_queue_administrator(caller, queue_path, state) {
        return Ok(());
    }
    Err(Error::Denied(format!(
        "{} does not administer {queue_path}",
        caller.name()
    )))
}

pub fn authorize_job_update(caller: &Caller, job: &Job, state: &SchedulingState) -> Result<()> {
    if can_act_as_owner(caller, job) || is_queue_administrator(caller, &job.queue, state) {
        return Ok(());
    }
    Err(Error::Denied(format!(
        "{} neither owns job {} nor administers {}",
        caller.name(),
        job.id(),
        job.queue
    )))
}

pub fn authorize_agent(caller: &Caller, cluster_id: &str) -> Result<()> {
    if caller.is_agent_of(cluster_id) {
        return Ok(());
    }
    Err(Error::Denied(format!(
        "{} is not an agent of cluster {:?}",
        caller.name(),
        truncate_for_message(cluster_id)
    )))
}

/// The owner leases a `submitter` job. An agent of its cluster leases any other job.
pub fn authorize_lease(caller: &Caller, job: &Job) -> Result<()> {
    if !job.requirements.launch().is_submitter() {
        return authorize_agent(caller, job.cluster());
    }
    if can_act_as_owner(caller, job) {
        return Ok(());
    }
    Err(Error::Denied(format!(
        "{} does not own job {}",
        caller.name(),
        job.id()
    )))
}

/// The administrator role is not sufficient.
fn can_act_as_owner(caller: &Caller, job: &Job) -> bool {
    caller.is_user(&job.user) || caller.can_impersonate()
}

fn is_queue_administrator(caller: &Caller, queue_path: &str, state: &SchedulingState) -> bool {
    if caller.is_administrator() {
        return true;
    }
    // An ACL must not grant its rights to an unverified caller.
    if caller.is_unverified() {
        return false;
    }
    let groups = get_caller_groups(caller, state);
    state
        .queues
        .config()
        .is_administrator(queue_path, caller.actor(), groups)
}

/// Returns the groups in the credential or, if it has none, those in the settings.
pub fn get_caller_groups<'a>(caller: &'a Caller, state: &'a SchedulingState) -> &'a [String] {
    if caller.groups().is_empty() {
        state.config.get_groups(caller.actor())
    } else {
        caller.groups()
    }
}
