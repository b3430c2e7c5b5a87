//! The Jobs that have the gateway's label, from one watch for each namespace.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use futures_util::future::{join_all, try_join_all};
use parking_lot::Mutex;

use super::{
    client::ApiClient,
    inventory::{Watch, WatchHandler},
    job_api::format_jobs_path,
    job_view::JobView,
    labels::JOB_ID_LABEL,
};
use crate::{
    clusters::{runtime::DriverResult, settings::ClusterSettings},
    job::JobId,
};

#[derive(Clone)]
pub struct CachedJob {
    pub view: Arc<JobView>,
    /// It was deleted, or its label was removed. `view` is its last known state.
    pub is_removed: bool,
}

pub struct JobCache {
    namespaces: BTreeMap<String, (Watch, Mutex<NamespaceState>)>,
}

impl JobCache {
    pub fn new(client: &Arc<ApiClient>, settings: &ClusterSettings) -> Self {
        let mut namespaces = BTreeMap::new();
        for namespace in settings.kubernetes.list_namespaces() {
            let watch = Watch::new(
                client.clone(),
                format_jobs_path(namespace),
                Some(JOB_ID_LABEL.to_owned()),
                settings.request_timeout,
            );
            namespaces.insert(namespace.to_owned(), (watch, Mutex::default()));
        }
        Self { namespaces }
    }

    /// Calls `on_finished_job` after it has cached a finished Job. Never returns.
    pub async fn run_watches(&self, on_finished_job: &(dyn Fn(JobId) + Sync)) {
        let watches = self.namespaces.values().map(|(watch, state)| async move {
            let handler = NamespaceHandler {
                state,
                on_finished_job,
            };
            watch.run(&handler).await;
        });
        join_all(watches).await;
    }

    /// Waits for the lists in progress. Fails if a watch has failed.
    pub async fn wait_until_synchronized(&self) -> DriverResult<()> {
        let namespaces = self.namespaces.values();
        try_join_all(namespaces.map(|(watch, _)| watch.wait_until_synchronized())).await?;
        Ok(())
    }

    /// The result may be older than the response to a completed request.
    pub fn find_job(&self, namespace: &str, uid: &str) -> Option<CachedJob> {
        let (_, state) = self.namespaces.get(namespace)?;
        state.lock().by_uid.get(uid).cloned()
    }

    pub fn list_existing_jobs(&self) -> Vec<Arc<JobView>> {
        let mut views = Vec::new();
        for (_, state) in self.namespaces.values() {
            let state = state.lock();
            let existing_jobs = state.by_uid.values().filter(|cached| !cached.is_removed);
            views.extend(existing_jobs.map(|cached| cached.view.clone()));
        }
        views
    }

    /// Drops the last state of each removed Job, unless `is_active` is true for its job.
    pub fn prune_removed_jobs(&self, is_active: impl Fn(JobId) -> bool) {
        for (_, state) in self.namespaces.values() {
            state.lock().by_uid.retain(|_, cached| {
                !cached.is_removed || cached.view.job_id.is_some_and(&is_active)
            });
        }
    }
}

#[derive(Default)]
struct NamespaceState {
    by_uid: HashMap<String, CachedJob>,
    /// The cached Jobs that the list in progress has not included so far.
    unlisted_uids: HashSet<String>,
}

impl NamespaceState {
    fn insert_job(&mut self, mut view: JobView) -> &mut CachedJob {
        // A suspension counts even if the Job is resumed before the next poll.
        if let Some(previous) = self.by_uid.get(&view.uid) {
            view.was_suspended_after_start |= previous.view.was_suspended_after_start;
        }
        self.unlisted_uids.remove(&view.uid);

        let entry = self.by_uid.entry(view.uid.clone());
        let cached = CachedJob {
            view: Arc::new(view),
            is_removed: false,
        };
        entry.insert_entry(cached).into_mut()
    }
}

struct NamespaceHandler<'a> {
    state: &'a Mutex<NamespaceState>,
    on_finished_job: &'a (dyn Fn(JobId) + Sync),
}

impl WatchHandler for NamespaceHandler<'_> {
    type Object = JobView;

    fn begin_list(&self) {
        let mut state = self.state.lock();
        state.unlisted_uids = state.by_uid.keys().cloned().collect();
    }

    fn apply_object(&self, view: JobView) {
        let finished_job_id = view.job_id.filter(|_| view.is_finished());
        self.state.lock().insert_job(view);
        if let Some(job_id) = finished_job_id {
            (self.on_finished_job)(job_id);
        }
    }

    fn finish_list(&self) {
        let mut state = self.state.lock();
        for uid in std::mem::take(&mut state.unlisted_uids) {
            if let Some(cached) = state.by_uid.get_mut(&uid) {
                cached.is_removed = true;
            }
        }
    }

    fn delete_object(&self, view: JobView) {
        self.state.lock().insert_job(view).is_removed = true;
    }
}
