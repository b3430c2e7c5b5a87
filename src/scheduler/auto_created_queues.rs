//! Adds, stores and restores auto-created queues. Each has its own record, so a change stores only that queue.

use std::sync::Arc;

use super::{
    change_log::ChangeLog,
    context::SchedulerContext,
    jobs::JobTable,
    records::{AUTO_CREATED_LIST, AUTO_CREATED_PREFIX, AutoCreatedListRecord, AutoCreatedRecord},
    state::{QueueSet, SchedulingState},
};
use crate::queues::{Queue, QueueConfig, QueueId, StoredQueue};

/// Applies `queues`, which are the current queues plus newly auto-created ones.
pub fn apply_auto_created_queues(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    queues: Arc<QueueSet>,
) {
    let state = &mut context.state;
    let new_queues: Vec<_> = queues
        .config()
        .iter_created_since(state.queues.config())
        .collect();
    for queue in &new_queues {
        persist_queue(&mut context.change_log, queue);
    }

    let new_paths = || new_queues.iter().map(|queue| &*queue.path);
    let replaces_draining_queue = new_paths().any(|path| {
        state.queues.find_queue(path).is_some()
            && state.usage.get_queue(path).count_unfinished_jobs() > 0
    });
    state.set_auto_created_queues(queues.clone(), new_paths());

    let mut invalidator = jobs.invalidate();
    invalidator.record_queue_creation();
    if replaces_draining_queue {
        invalidator.record_user_settings_change(|queue| new_paths().any(|path| path == queue));
        invalidator.record_capacity_change();
    }
}

/// Removes the auto-created leaves at `paths`, and the auto-created parents that become empty.
pub fn remove_leaves(jobs: &mut JobTable, context: &mut SchedulerContext, paths: &[Arc<str>]) {
    let state = &mut context.state;
    let mut config = QueueConfig::clone(state.queues.config());
    for id in paths.iter().flat_map(|path| config.remove_leaf(path)) {
        context.change_log.delete_record(format_record_name(id));
    }

    let queues = Arc::new(state.queues.with_config(config));
    state.set_auto_created_queues(queues, paths.iter().map(Arc::as_ref));
    jobs.invalidate().record_capacity_change();
}

/// Replaces the records of the auto-created queues in `old` with those in `new`. Restoring the batch must first
/// remove all auto-created queues, as the record of a new revision does.
pub fn replace_records(change_log: &mut ChangeLog, old: &QueueConfig, new: &QueueConfig) {
    for queue in old.iter_auto_created() {
        change_log.delete_record(format_record_name(queue.id));
    }
    for queue in new.iter_auto_created() {
        persist_queue(change_log, queue);
    }
}

/// Replaces the single list that earlier releases stored with a record for each queue.
pub fn migrate_list_record(context: &mut SchedulerContext) {
    if !std::mem::take(&mut context.has_auto_created_list) {
        return;
    }

    context.change_log.delete_record(AUTO_CREATED_LIST.into());
    for queue in context.state.queues.config().iter_auto_created() {
        persist_queue(&mut context.change_log, queue);
    }
}

/// Replaces all auto-created queues with the leaves in `record`.
pub fn restore_list(context: &mut SchedulerContext, record: AutoCreatedListRecord) {
    let state = &mut context.state;
    let paths: Vec<_> = record.paths.into_iter().map(Arc::from).collect();
    let config = state.queues.declared().with_auto_created(&paths);

    state.set_queues(state.queues.with_config(config));
    context.has_auto_created_list = !paths.is_empty();
}

/// A `record` of `None` is a deleted record.
pub fn restore_queue(state: &mut SchedulingState, id: QueueId, record: Option<AutoCreatedRecord>) {
    let mut config = QueueConfig::clone(state.queues.config());
    let changed_paths = match record {
        Some(AutoCreatedRecord { path, is_leaf }) => {
            config.restore_queue(StoredQueue {
                id,
                path: &path,
                is_leaf,
            });
            vec![path.into()]
        }
        None => config.remove_queue(id),
    };

    let queues = Arc::new(state.queues.with_config(config));
    state.set_auto_created_queues(queues, changed_paths.iter().map(Arc::as_ref));
}

fn persist_queue(change_log: &mut ChangeLog, queue: &Queue) {
    let record = AutoCreatedRecord {
        path: queue.path.to_string(),
        is_leaf: queue.is_leaf,
    };
    change_log.persist_record(format_record_name(queue.id), &record);
}

/// The id has a fixed width, so that names sort in id order.
fn format_record_name(id: QueueId) -> String {
    format!("{AUTO_CREATED_PREFIX}{id:020}")
}
