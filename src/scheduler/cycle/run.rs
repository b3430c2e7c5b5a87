//! The steps of one scheduling cycle.

use super::{
    assign::{assign_job, choose_cluster},
    reservations::{reconcile_reservations, review_starving_jobs, try_reserve_capacity},
};
use crate::{
    job::JobId,
    scheduler::{
        context::SchedulerContext,
        jobs::JobTable,
        pending::{find_next_job, list_bypassed_jobs, refresh_entries},
    },
};

/// Assigns every job that is admissible after the commands applied so far, or as many as the cycle's
/// budget allows.
pub fn run_scheduling_cycle(jobs: &mut JobTable, context: &mut SchedulerContext) {
    let uptime = context.time.leader_uptime;
    jobs.pending_mut().fire_starvation_timers(uptime);

    // Each step can unblock another: an assignment can raise a user limit, and end a reservation.
    loop {
        refresh_entries(jobs.pending_mut(), &mut context.state);
        let mut has_progress = reconcile_reservations(jobs, context);
        has_progress |= review_starving_jobs(jobs, context);
        while schedule_next_job(jobs, context) {
            has_progress = true;
        }

        if !has_progress {
            return;
        }
    }
}

/// Assigns the first admissible job, unless it would bypass a starving job that can reserve the
/// capacity instead. Returns whether it did either.
fn schedule_next_job(jobs: &mut JobTable, context: &mut SchedulerContext) -> bool {
    let Some(job_id) = find_next_job(jobs.pending_mut(), &mut context.state) else {
        return false;
    };
    if !jobs.pending_mut().budget_mut().try_take_assignment() {
        return false;
    }
    let Some(choice) = choose_cluster(jobs, context, job_id) else {
        return false;
    };

    let bypassed_ids = list_bypassed_jobs(jobs.pending(), &context.state, job_id, choice.cluster);
    for bypassed_id in &bypassed_ids {
        if try_reserve_capacity(jobs, context, *bypassed_id) {
            return true;
        }
    }
    assign_job(jobs, context, job_id, choice, &bypassed_ids);
    true
}

/// Assigns a job that was just submitted and found admissible, regardless of the cycle's remaining
/// budget.
pub fn assign_new_job(jobs: &mut JobTable, context: &mut SchedulerContext, job_id: JobId) {
    refresh_entries(jobs.pending_mut(), &mut context.state);

    if let Some(choice) = choose_cluster(jobs, context, job_id) {
        let bypassed_ids =
            list_bypassed_jobs(jobs.pending(), &context.state, job_id, choice.cluster);
        assign_job(jobs, context, job_id, choice, &bypassed_ids);
    }
}
