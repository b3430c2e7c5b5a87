//! [`RoutedJob`]: the fields of a [`super::Job`] that a policy preview replays.

use super::record::JobRequirements;

/// It has the field tags of `Job`. Decoding it skips the other fields, and so takes half the time.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RoutedJob {
    #[prost(int64, tag = "1")]
    pub raw_id: i64,
    #[prost(string, tag = "3")]
    pub queue: String,
    #[prost(message, required, tag = "6")]
    pub requirements: JobRequirements,
    #[prost(message, optional, tag = "11")]
    assignment: Option<AssignedCluster>,
}

/// It has the field tag of `Assignment`.
#[derive(Clone, PartialEq, prost::Message)]
struct AssignedCluster {
    #[prost(string, tag = "1")]
    cluster: String,
}

impl RoutedJob {
    /// `None` if the job finished without an assignment.
    pub fn get_cluster(&self) -> Option<&str> {
        Some(&self.assignment.as_ref()?.cluster)
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::job::{Assignment, Job};

    #[test]
    fn routed_job_is_decoded_from_the_encoding_of_a_job() {
        for cluster in [None, Some("east")] {
            let assignment = cluster.map(|cluster| Assignment {
                cluster: cluster.into(),
                external_id: "external".into(),
                ..Assignment::default()
            });
            let job = Job {
                raw_id: 7,
                user: "alice".into(),
                queue: "root.etl".into(),
                requirements: JobRequirements {
                    submitted_queue: "etl".into(),
                    ..JobRequirements::default()
                },
                assignment: assignment.map(Box::new),
                ..Job::default()
            };

            let routed = RoutedJob::decode(job.encode_to_vec().as_slice()).unwrap();

            assert_eq!((routed.raw_id, &*routed.queue), (7, "root.etl"));
            assert_eq!(routed.requirements, job.requirements);
            assert_eq!(routed.get_cluster(), cluster);
        }
    }
}
