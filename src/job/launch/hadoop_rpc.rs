//! Validates the launch of an application that a Hadoop client submitted.

use super::yarn::validate_tags;
use crate::{
    job::{limits::MAX_NAME_BYTES, violations::Violations},
    pb,
};

/// YARN allows 10 tags, of which the gateway reserves 1.
const MAX_TAGS: usize = 9;

pub(super) fn validate_hadoop_rpc_launch(
    launch: &pb::HadoopRpcLaunch,
    violations: &mut Violations,
) {
    let type_field = "job.hadoop_rpc.application_type";
    violations.check_single_line(type_field, &launch.application_type, MAX_NAME_BYTES);

    // The gateway recognizes its own applications on a cluster by their type.
    if launch
        .application_type
        .to_lowercase()
        .starts_with("schedgate")
    {
        let message = "the prefix schedgate is reserved for the gateway's own application types";
        violations.add_with_value(
            type_field,
            "NAME_INVALID",
            message,
            &launch.application_type,
        );
    }
    validate_tags("job.hadoop_rpc.tags", &launch.tags, MAX_TAGS, violations);
}
