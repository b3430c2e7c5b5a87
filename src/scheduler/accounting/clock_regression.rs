//! Resumes accounting after the clock has been set back. Entry point: [`rewind_accounting`].

use crate::{
    job::rewind_open_interval,
    scheduler::{context::SchedulerContext, jobs::JobTable},
};

/// Moves the checkpoint and the running jobs' open intervals from the future to the current time. Otherwise
/// nothing would be accounted until the clock had reached those times again.
pub fn rewind_accounting(jobs: &mut JobTable, context: &mut SchedulerContext) {
    let recorder = &mut context.usage_recorder;
    recorder.rewind_checkpoint(jobs, &mut context.change_log, context.time);

    let now_ms = recorder.get_window(context.time).now_ms;
    let active_jobs = jobs.active().iter();
    let rewound_jobs: Vec<_> = active_jobs
        .filter_map(|job| rewind_open_interval(job, now_ms))
        .collect();
    for job in rewound_jobs {
        jobs.update_job(job, None, "", context);
    }
}
