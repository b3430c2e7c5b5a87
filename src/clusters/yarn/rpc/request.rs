//! Encodes the requests of `submitApplication`.
//!
//! A client's request is never re-encoded, which would drop unknown fields. Protobuf merges concatenated
//! messages, so an appended request replaces single values and extends lists.

use anyhow::Context;
use percent_encoding::percent_decode_str;
use prost::Message;
use url::Url;

use crate::{
    clusters::yarn::submission::{ApplicationSpec, JOB_APPLICATION_TYPE, MAX_APP_ATTEMPTS},
    hadoop::{
        ANY_NODE, ApplicationId,
        pb::{self as hadoop_pb, ApplicationSubmissionContext, local_resource},
    },
    job::Job,
    pb::{self, LocalResourceVisibility},
};

/// An encoded request. It contains commands and tokens, so it is private text.
pub enum SubmitRequest {
    Gateway(Vec<u8>),
    /// Its ApplicationMaster has the client's configuration, and so needs the cluster's addresses.
    Client(Vec<u8>),
}

impl SubmitRequest {
    pub(super) fn into_message(self, environment_request: &[u8]) -> Vec<u8> {
        match self {
            Self::Gateway(message) => message,
            Self::Client(mut message) => {
                message.extend_from_slice(environment_request);
                message
            }
        }
    }
}

/// Appends the queue, tag, priority and partition of `job` to a client's request. `queue` is the cluster's
/// name for the job's queue.
pub fn amend_client_request(
    mut message: Vec<u8>,
    job: &Job,
    queue: String,
) -> anyhow::Result<SubmitRequest> {
    let request = hadoop_pb::SubmitApplicationRequest::decode(message.as_slice())?;
    let original = request.context.unwrap_or_default();
    let mut amendment = ApplicationSubmissionContext {
        queue: Some(queue),
        tags: vec![job.id().to_tag()],
        ..Default::default()
    };

    // If neither sets a priority, the ResourceManager applies its queue's default.
    if job.priority != original.priority.unwrap_or_default().priority() {
        amendment.priority = Some(to_priority(job.priority));
    }

    // The client's label may be absent or blank, and then the partition is the queue's default.
    let partition = &job.requirements.partition;
    if !partition.is_empty() {
        amendment.node_label_expression = Some(partition.clone());
    }

    message.extend(encode_request(amendment));
    Ok(SubmitRequest::Client(message))
}

/// Returns a request that adds `variables` to the ApplicationMaster's environment.
pub fn encode_environment(variables: Vec<hadoop_pb::EnvironmentEntry>) -> Vec<u8> {
    encode_request(ApplicationSubmissionContext {
        am_container_spec: Some(hadoop_pb::ContainerLaunchContext {
            environment: variables,
            ..Default::default()
        }),
        ..Default::default()
    })
}

pub fn encode_application(spec: ApplicationSpec) -> anyhow::Result<SubmitRequest> {
    let application_id: ApplicationId = spec.id.parse().map_err(anyhow::Error::msg)?;
    // `from_resources` would reduce the amount, and a job must not run with less than it requested.
    i32::try_from(spec.resources.ceil_vcores()).context("vcores is too large")?;
    let resource = hadoop_pb::Resource::from_resources(&spec.resources);
    let local_resources = spec.local_resources.iter().map(to_local_resource);

    let mut context = ApplicationSubmissionContext {
        application_id: Some(application_id.into()),
        name: Some(spec.name),
        queue: Some(spec.queue),
        priority: Some(to_priority(spec.priority)),
        am_container_spec: Some(hadoop_pb::ContainerLaunchContext {
            local_resources: local_resources.collect::<anyhow::Result<_>>()?,
            command: vec![spec.command],
            ..Default::default()
        }),
        max_app_attempts: Some(MAX_APP_ATTEMPTS),
        application_type: Some(JOB_APPLICATION_TYPE.to_owned()),
        tags: spec.tags,
        ..Default::default()
    };

    match spec.node_labels {
        None => context.resource = Some(resource),
        Some(labels) => {
            context.node_label_expression = Some(labels.application);
            context.am_resource_requests = vec![hadoop_pb::ResourceRequest {
                priority: Some(to_priority(0)),
                resource_name: Some(ANY_NODE.to_owned()),
                capability: Some(resource),
                container_count: Some(1),
                relax_locality: Some(true),
                node_label_expression: Some(labels.master),
            }];
        }
    }
    Ok(SubmitRequest::Gateway(encode_request(context)))
}

fn encode_request(context: ApplicationSubmissionContext) -> Vec<u8> {
    let context = Some(context);
    hadoop_pb::SubmitApplicationRequest { context }.encode_to_vec()
}

fn to_priority(priority: i32) -> hadoop_pb::Priority {
    let priority = Some(priority);
    hadoop_pb::Priority { priority }
}

fn to_local_resource(
    resource: &pb::LocalResource,
) -> anyhow::Result<hadoop_pb::LocalResourceEntry> {
    let visibility = match resource.visibility() {
        LocalResourceVisibility::Unspecified | LocalResourceVisibility::Application => {
            local_resource::Visibility::Application
        }
        LocalResourceVisibility::Private => local_resource::Visibility::Private,
        LocalResourceVisibility::Public => local_resource::Visibility::Public,
    };
    let resource_type = if resource.archive {
        local_resource::Type::Archive
    } else {
        local_resource::Type::File
    };
    let url = parse_resource_url(&resource.url)
        .with_context(|| format!("the url of the local resource {:?}", resource.name))?;

    Ok(hadoop_pb::LocalResourceEntry {
        key: Some(resource.name.clone()),
        value: Some(hadoop_pb::LocalResource {
            url: Some(url),
            size: Some(resource.size),
            timestamp: Some(resource.timestamp),
            r#type: Some(resource_type.into()),
            visibility: Some(visibility.into()),
        }),
    })
}

/// Splits `text` as the REST API does: into decoded parts, with -1 for no port.
fn parse_resource_url(text: &str) -> anyhow::Result<hadoop_pb::Url> {
    let url = Url::parse(text)?;
    let decode_part = |part: &str| percent_decode_str(part).decode_utf8_lossy().into_owned();
    let user_info = url.authority().rsplit_once('@');

    Ok(hadoop_pb::Url {
        scheme: Some(url.scheme().to_owned()),
        host: url.host_str().map(str::to_owned),
        port: Some(url.port().map_or(-1, i32::from)),
        file: Some(decode_part(url.path())),
        user_info: user_info.map(|(user_info, _)| decode_part(user_info)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::resources::Resources;

    #[test]
    fn vcores_above_the_range_of_the_field_are_rejected() {
        let encode_with_vcores = |vcores: i64| {
            encode_application(ApplicationSpec {
                id: "application_1700000000000_0001".into(),
                name: String::new(),
                queue: String::new(),
                priority: 0,
                resources: Resources::new(1024, vcores),
                tags: Vec::new(),
                command: String::new(),
                local_resources: Vec::new(),
                node_labels: None,
                output_key: Vec::new(),
            })
        };
        let max_vcores = i64::from(i32::MAX);

        assert!(encode_with_vcores(max_vcores).is_ok());
        let error = encode_with_vcores(max_vcores + 1).err().unwrap();
        assert_eq!(error.to_string(), "vcores is too large");
    }

    #[test]
    fn amended_request_has_the_label_of_the_jobs_partition() {
        let mut job = Job::default();
        job.requirements.partition = "gpu".into();

        for label in [None, Some(""), Some(" "), Some("gpu")] {
            let original = encode_request(ApplicationSubmissionContext {
                node_label_expression: label.map(str::to_owned),
                ..Default::default()
            });

            let request = amend_client_request(original, &job, "root.etl".into()).unwrap();

            let message = request.into_message(&[]);
            let merged = hadoop_pb::SubmitApplicationRequest::decode(message.as_slice()).unwrap();
            let context = merged.context.unwrap();
            assert_eq!(context.node_label_expression(), "gpu", "{label:?}");
        }
    }

    #[test]
    fn resource_urls_are_split_into_decoded_parts() {
        for (text, expected_parts) in [
            ("hdfs:///a%20b.jar", (None, None, -1, "/a b.jar")),
            ("file:/tmp/é", (None, None, -1, "/tmp/é")),
            ("hdfs://NN:8020/a", (None, Some("NN"), 8020, "/a")),
            ("abfs://data@host/a", (Some("data"), Some("host"), -1, "/a")),
        ] {
            let url = parse_resource_url(text).unwrap();

            let (user_info, host) = (url.user_info.as_deref(), url.host.as_deref());
            assert_eq!((user_info, host, url.port(), url.file()), expected_parts);
        }
    }
}
