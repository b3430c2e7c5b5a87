//! Validates the local resources of a YARN launch: the files that YARN downloads for a container.

use std::{collections::BTreeSet, fmt::Display};

use crate::{
    job::{limits::MAX_NAME_BYTES, url::has_scheme, violations::Violations},
    pb,
};

const LIST_FIELD: &str = "job.yarn.local_resources";
const MAX_LOCAL_RESOURCES: usize = 1024;
const MAX_URL_BYTES: usize = 4096;

/// The files that YARN and the gateway create in a container's working directory.
const RESERVED_NAMES: [&str; 8] = [
    "job.sh",
    "schedgate-master",
    "schedgate-master.sh",
    "tmp",
    "container_tokens",
    "launch_container.sh",
    "default_container_executor.sh",
    "default_container_executor_session.sh",
];

pub(super) fn validate_local_resources(
    resources: &[pb::LocalResource],
    violations: &mut Violations,
) {
    if !violations.check_count(LIST_FIELD, resources.len(), MAX_LOCAL_RESOURCES) {
        return;
    }

    let mut used_names = BTreeSet::new();
    for (index, resource) in resources.iter().enumerate() {
        validate_local_resource(index, resource, &used_names, violations);
        used_names.insert(resource.name.as_str());
    }
}

/// `used_names` contains the names of the resources before `index`.
fn validate_local_resource(
    index: usize,
    resource: &pb::LocalResource,
    used_names: &BTreeSet<&str>,
    violations: &mut Violations,
) {
    let resource_path = format_args!("{LIST_FIELD}[{index}]");
    let name = resource.name.as_str();
    let is_name_single_line =
        violations.check_single_line(format_args!("{resource_path}.name"), name, MAX_NAME_BYTES);
    let is_url_single_line = violations.check_single_line(
        format_args!("{resource_path}.url"),
        &resource.url,
        MAX_URL_BYTES,
    );

    let mut add_violation = |field_name: &str, message: &str, value: &dyn Display| {
        let field = format_args!("{resource_path}.{field_name}");
        violations.add_with_value(field, "LOCAL_RESOURCE_INVALID", message, value);
    };

    if is_name_single_line && !is_safe_relative_path(name) {
        let message = "name must be a path inside the working directory, without any of \" $ ` \\";
        add_violation("name", message, &name);
    } else if used_names.contains(name) || RESERVED_NAMES.contains(&name) {
        let message = "the working directory already has a file with this name: use another name";
        add_violation("name", message, &name);
    }

    if is_url_single_line && (!has_scheme(&resource.url) || resource.url.contains(' ')) {
        // The violation omits the URL, which may contain a credential.
        let message = "url must have a scheme, as in hdfs:///apps/etl.jar, and %20 for each space";
        add_violation("url", message, &"");
    }

    if resource.size < 0 {
        add_violation("size", "size must not be negative", &resource.size);
    }

    if resource.timestamp <= 0 {
        let message = "timestamp must be the file's modification time in milliseconds since the Unix \
                       epoch: YARN fails the job if it differs";
        add_violation("timestamp", message, &resource.timestamp);
    }

    if pb::LocalResourceVisibility::try_from(resource.visibility).is_err() {
        let message = "visibility must be application, private or public";
        add_violation("visibility", message, &resource.visibility);
    }
}

/// YARN creates the symbolic link in a shell script, with `name` between double quotes.
fn is_safe_relative_path(name: &str) -> bool {
    let has_special_component = name
        .split('/')
        .any(|component| matches!(component, "" | "." | ".."));
    !has_special_component && !name.contains(['"', '$', '`', '\\'])
}
