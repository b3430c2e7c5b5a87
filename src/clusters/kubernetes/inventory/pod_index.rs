//! The pods of all namespaces. It stores only the allocation of a live pod, and the state of a job's pod.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use super::{
    job_pod::JobPod,
    job_pods::{JobPodKey, JobPods},
    node_usage::{Allocation, Consumer, NodeUsage},
    pod_object::PodObject,
    pod_usage::compute_current_usage,
    settings::InventorySettings,
};
use crate::job::JobId;

/// `usage` is always the sum of the allocations in `entries_by_uid`.
pub(super) struct PodIndex {
    queue_by_namespace: BTreeMap<String, Arc<str>>,
    /// Boxed, so that the table's spare capacity and its resizing use little memory.
    entries_by_uid: HashMap<Box<str>, Box<PodEntry>>,
    usage: NodeUsage,
    job_pods: JobPods,
    list_number: u64,
}

struct PodEntry {
    /// `None` for a finished pod.
    allocation: Option<Allocation>,
    job_pod_key: Option<JobPodKey>,
    /// The number of the latest list at the pod's latest event.
    list_number: u64,
}

impl PodIndex {
    pub fn new(settings: &InventorySettings) -> Self {
        let queues = settings.build_queue_by_namespace().into_iter();
        Self {
            queue_by_namespace: queues
                .map(|(namespace, queue)| (namespace, queue.into()))
                .collect(),
            entries_by_uid: HashMap::new(),
            usage: NodeUsage::default(),
            job_pods: JobPods::default(),
            list_number: 0,
        }
    }

    pub fn usage(&self) -> &NodeUsage {
        &self.usage
    }

    pub fn job_pods(&self) -> &JobPods {
        &self.job_pods
    }

    pub fn find_allocation(&self, uid: &str) -> Option<&Allocation> {
        self.entries_by_uid.get(uid)?.allocation.as_ref()
    }

    pub fn prune_deleted_pods(&mut self, is_active: impl Fn(JobId) -> bool) {
        self.job_pods.prune_deleted_pods(is_active);
    }

    pub fn begin_list(&mut self) {
        self.list_number += 1;
    }

    /// Deletes the pods that have not been applied since [`Self::begin_list`].
    pub fn finish_list(&mut self) {
        let entries = self.entries_by_uid.iter();
        let absent_uids: Vec<_> = entries
            .filter(|(_, entry)| entry.list_number != self.list_number)
            .map(|(uid, _)| uid.clone())
            .collect();
        for uid in absent_uids {
            self.remove_pod(&uid);
        }
    }

    /// Adds `pod`, or replaces its previous state.
    pub fn apply_pod(&mut self, pod: &PodObject) {
        let uid = pod.metadata.uid.as_str();
        let previous_key = self.take_entry(uid);

        let is_queue_namespace = self
            .queue_by_namespace
            .contains_key(&pod.metadata.namespace);
        let job_pod = is_queue_namespace
            .then(|| JobPod::from_object(pod))
            .flatten();
        let job_pod_key = job_pod.map(|job_pod| self.job_pods.insert_pod(previous_key, job_pod));
        // A pod whose label was removed becomes external usage.
        if let (Some(key), None) = (previous_key, job_pod_key) {
            self.job_pods.mark_deleted(key);
        }

        let allocation = (!pod.status.phase.is_terminal()).then(|| self.build_allocation(pod));
        if let Some(allocation) = &allocation {
            self.usage.add_allocation(allocation, 1);
        }
        if allocation.is_some() || job_pod_key.is_some() {
            let entry = PodEntry {
                allocation,
                job_pod_key,
                list_number: self.list_number,
            };
            self.entries_by_uid.insert(uid.into(), Box::new(entry));
        }
    }

    /// `pod` is the final state, which may be the only one with an exit code.
    pub fn delete_pod(&mut self, pod: &PodObject) {
        self.apply_pod(pod);
        self.remove_pod(&pod.metadata.uid);
    }

    fn remove_pod(&mut self, uid: &str) {
        if let Some(key) = self.take_entry(uid) {
            self.job_pods.mark_deleted(key);
        }
    }

    /// Removes the pod's entry and its usage. Returns its key in `job_pods`, if it has one.
    fn take_entry(&mut self, uid: &str) -> Option<JobPodKey> {
        let entry = self.entries_by_uid.remove(uid)?;
        if let Some(allocation) = &entry.allocation {
            self.usage.add_allocation(allocation, -1);
        }
        entry.job_pod_key
    }

    fn build_allocation(&self, pod: &PodObject) -> Allocation {
        Allocation {
            node_name: pod.spec.node_name.as_str().into(),
            consumer: self.get_consumer(pod),
            usage: compute_current_usage(&pod.spec, &pod.status),
        }
    }

    fn get_consumer(&self, pod: &PodObject) -> Consumer {
        let controller = pod.metadata.find_controller();
        if controller.is_some_and(|owner| matches!(owner.kind.as_str(), "DaemonSet" | "Node")) {
            return Consumer::Daemon;
        }

        let namespace = &pod.metadata.namespace;
        let Some(queue) = self.queue_by_namespace.get(namespace) else {
            return Consumer::OtherNamespace;
        };
        let service_account = match pod.spec.service_account_name.as_str() {
            "" => "default",
            name => name,
        };
        Consumer::Queue {
            queue: queue.clone(),
            user: format!("system:serviceaccount:{namespace}:{service_account}").into(),
        }
    }
}
