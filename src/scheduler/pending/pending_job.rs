//! The compact form of a pending job: the fields that a search reads, and the other fields encoded.
//! It limits the memory usage of a million pending jobs.

use std::{
    borrow::Borrow,
    hash::{Hash, Hasher},
    sync::{Arc, OnceLock},
};

use foldhash::HashSet;
use prost::Message;

use super::{demand::Demand, demand_set::DemandSet, ids::SubqueueId, order::JobSortKey};
use crate::{
    job::{Job, JobId, JobRequirements},
    queues::UserLimitRule,
};

pub struct PendingJob {
    /// The job without its id, user, queue, priority and requirements, which the index has.
    encoded_remainder: Box<[u8]>,
    pub subqueue_id: SubqueueId,
    pub priority: i32,
    pub shape: SharedShape,
}

impl PendingJob {
    pub fn new(job: &Job, subqueue_id: SubqueueId, shape: SharedShape) -> Self {
        let remainder = Job {
            raw_id: 0,
            user: String::new(),
            queue: String::new(),
            priority: 0,
            requirements: JobRequirements::default(),
            ..job.clone()
        };
        Self {
            encoded_remainder: remainder.encode_to_vec().into(),
            subqueue_id,
            priority: job.priority,
            shape,
        }
    }

    pub fn get_sort_key(&self, job_id: JobId) -> JobSortKey {
        JobSortKey::new(self.priority, job_id)
    }

    pub fn decode_job(&self, job_id: JobId, user: &str, queue: &str) -> Job {
        let remainder = Job::decode(&*self.encoded_remainder);
        Job {
            raw_id: job_id.0,
            user: user.to_owned(),
            queue: queue.to_owned(),
            priority: self.priority,
            requirements: self.shape.requirements().clone(),
            ..remainder.expect("the bytes were encoded from a Job")
        }
    }
}

struct JobShape {
    requirements: JobRequirements,
    demands: DemandSet,
    /// For `UserLimitRule::WholeJob`, which most shapes never need.
    strict_demands: OnceLock<DemandSet>,
    max_demands: usize,
}

/// The data that all pending jobs with equal requirements share.
#[derive(Clone)]
pub struct SharedShape(Arc<JobShape>);

impl SharedShape {
    pub fn requirements(&self) -> &JobRequirements {
        &self.0.requirements
    }

    /// Has one element.
    pub fn get_demands(&self, rule: UserLimitRule) -> &DemandSet {
        let shape = &*self.0;
        match rule {
            UserLimitRule::BeforeLastContainer => &shape.demands,
            UserLimitRule::WholeJob => shape.strict_demands.get_or_init(|| {
                let demand = Demand::from_requirements(&shape.requirements, rule);
                DemandSet::from_demands([demand], shape.max_demands)
            }),
        }
    }
}

impl Borrow<JobRequirements> for SharedShape {
    fn borrow(&self) -> &JobRequirements {
        self.requirements()
    }
}

impl Hash for SharedShape {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.requirements().hash(state);
    }
}

impl PartialEq for SharedShape {
    fn eq(&self, other: &Self) -> bool {
        self.requirements() == other.requirements()
    }
}

impl Eq for SharedShape {}

/// The shapes that at least one pending job has.
#[derive(Default)]
pub struct ShapeInterner {
    shapes: HashSet<SharedShape>,
}

impl ShapeInterner {
    pub fn intern_shape(
        &mut self,
        requirements: &JobRequirements,
        max_demands: usize,
    ) -> SharedShape {
        if let Some(shape) = self.shapes.get(requirements) {
            return shape.clone();
        }

        let demand = Demand::from_requirements(requirements, UserLimitRule::BeforeLastContainer);
        let shape = SharedShape(Arc::new(JobShape {
            requirements: requirements.clone(),
            demands: DemandSet::from_demands([demand], max_demands),
            strict_demands: OnceLock::new(),
            max_demands,
        }));
        self.shapes.insert(shape.clone());
        shape
    }

    pub fn release_shape(&mut self, shape: SharedShape) {
        // One reference is the argument, and one is the interner's.
        if Arc::strong_count(&shape.0) == 2 {
            self.shapes.remove(shape.requirements());
        }
    }
}
