//! Derives a job's definition from a `SubmitApplicationRequest`, which it reads as a ResourceManager does. No field of
//! the launch context, which has the credentials, is copied or quoted.

use std::collections::BTreeSet;

use bytes::Bytes;
use prost::Message;

use crate::{
    error::{Error, Result},
    gateway::operations::ApplicationSubmission,
    hadoop::{
        ANY_NODE,
        pb::{ApplicationSubmissionContext, ResourceRequest, SubmitApplicationRequest},
    },
    job::{MAX_JOB_NAME_BYTES, MAX_RUNTIME},
    pb::{self, stage::Size},
    resources::{DEFAULT_PARTITION_LABEL, ResourceTypes, Resources},
};

/// Spark's master in client mode, which only requests executors for the driver in the client's process.
const SPARK_CLIENT_MODE_CLASS: &str = "org.apache.spark.deploy.yarn.ExecutorLauncher";
/// Tez's master, when the submission has no DAG and the client will submit DAGs later.
const TEZ_SESSION_ARGUMENTS: &str = " org.apache.tez.dag.app.DAGAppMaster --session ";

pub fn parse_submission_context(
    request: Bytes,
    resource_types: &ResourceTypes,
) -> Result<ApplicationSubmission> {
    let decoded = SubmitApplicationRequest::decode(request.clone())
        .map_err(|error| Error::invalid("request", "MALFORMED_DEFINITION", error.to_string()))?;
    let context = decoded.context.unwrap_or_default();
    let id = context
        .application_id
        .ok_or_else(|| build_missing_error("application_id"))?;
    check_supported(&context)?;

    let definition = pb::JobDefinition {
        name: sanitize_name(context.name()),
        queue: context.queue().trim().to_owned(),
        partition: context.node_label_expression().trim().to_owned(),
        priority: context.priority.map_or(0, |priority| priority.priority()),
        stages: vec![build_master_stage(&context, resource_types)?],
        max_runtime: find_lifetime(&context),
        ..pb::JobDefinition::default()
    };
    let tags: BTreeSet<_> = context.tags.iter().map(|tag| tag.to_lowercase()).collect();
    let launch = pb::HadoopRpcLaunch {
        application_type: context.application_type().to_owned(),
        tags: tags.into_iter().collect(),
        needs_client: needs_client(&context),
        ..pb::HadoopRpcLaunch::default()
    };

    Ok(ApplicationSubmission {
        id: id.into(),
        definition,
        launch,
        request,
    })
}

fn build_missing_error(field: &str) -> Error {
    Error::invalid(field, "REQUIRED", "the submission must have this field")
}

fn check_supported(context: &ApplicationSubmissionContext) -> Result<()> {
    if context.unmanaged_am() {
        let message = "an unmanaged ApplicationMaster connects to a ResourceManager itself, which would bypass \
                       the gateway's limits: use a managed ApplicationMaster";
        return Err(Error::invalid("unmanaged_am", "LAUNCH_INVALID", message));
    }
    if context.reservation_id.is_some() {
        let message = "a reservation belongs to one cluster, and would bypass the gateway's limits: submit to a queue";
        return Err(Error::invalid("reservation_id", "LAUNCH_INVALID", message));
    }
    if context.am_container_spec.is_none() {
        return Err(build_missing_error("am_container_spec"));
    }
    Ok(())
}

/// YARN accepts any name, and Hive uses the text of a query. A job's name is one line of limited length.
fn sanitize_name(name: &str) -> String {
    let name = name.replace(char::is_control, " ");
    match name.trim() {
        "" => "N/A".to_owned(),
        name => name[..name.floor_char_boundary(MAX_JOB_NAME_BYTES)].to_owned(),
    }
}

fn build_master_stage(
    context: &ApplicationSubmissionContext,
    resource_types: &ResourceTypes,
) -> Result<pb::Stage> {
    let request = find_master_request(context)?;
    let capability = request.map_or(&context.resource, |request| &request.capability);
    let mut size = capability
        .as_ref()
        .ok_or_else(|| build_missing_error("resource"))?
        .to_resources(resource_types)
        .map_err(|message| Error::invalid("resource", "RESOURCES_INVALID", message))?;

    // YARN raises an amount of zero to the minimum allocation, as validation does with any positive one.
    let smallest_size = Resources::new(1, 1);
    if size.memory_mb == 0 {
        size.memory_mb = smallest_size.memory_mb;
    }
    if size.millicores == 0 {
        size.millicores = smallest_size.millicores;
    }

    let label = request.and_then(|request| request.node_label_expression.as_deref());
    let partition = match label.map(str::trim) {
        None => "",
        Some("") => DEFAULT_PARTITION_LABEL,
        Some(label) => label,
    };
    Ok(pb::Stage {
        instances: 1,
        size: Some(Size::Resources((&size).into())),
        partition: partition.to_owned(),
        ..pb::Stage::default()
    })
}

/// Returns the request that determines the master's size and label, unless the submission has only a
/// `resource`.
fn find_master_request(context: &ApplicationSubmissionContext) -> Result<Option<&ResourceRequest>> {
    let requests = &context.am_resource_requests;
    let mut any_node_requests = requests
        .iter()
        .filter(|request| request.resource_name() == ANY_NODE);

    match (any_node_requests.next(), any_node_requests.next()) {
        (Some(request), None) => Ok(Some(request)),
        _ if requests.is_empty() => Ok(None),
        _ => Err(Error::invalid(
            "am_resource_requests",
            "RESOURCES_INVALID",
            format!("exactly one request must have the resource name {ANY_NODE}"),
        )),
    }
}

/// `LIFETIME` is the only type of timeout.
fn find_lifetime(context: &ApplicationSubmissionContext) -> Option<prost_types::Duration> {
    let seconds = context.timeouts.last()?.seconds();
    Some(prost_types::Duration {
        seconds: seconds.min(MAX_RUNTIME.as_secs() as i64),
        nanos: 0,
    })
}

/// Spark passes each argument as one element of the command, and quotes those of the user. Tez passes one string.
fn needs_client(context: &ApplicationSubmissionContext) -> bool {
    let is_tez = context.application_type() == "TEZ";
    let mut elements = context
        .am_container_spec
        .iter()
        .flat_map(|spec| &spec.command);
    elements.any(|element| {
        element == SPARK_CLIENT_MODE_CLASS || (is_tez && element.contains(TEZ_SESSION_ARGUMENTS))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hadoop::pb::{
        ApplicationId, ApplicationTimeout, ContainerLaunchContext, Resource, ResourceInformation,
    };

    fn build_resource(memory_mb: i64) -> Option<Resource> {
        Some(Resource {
            memory_mb: Some(memory_mb),
            virtual_cores: Some(1),
            values: Vec::new(),
        })
    }

    fn build_request(resource_name: &str, memory_mb: i64) -> ResourceRequest {
        ResourceRequest {
            resource_name: Some(resource_name.into()),
            capability: build_resource(memory_mb),
            ..ResourceRequest::default()
        }
    }

    /// Parses a valid context after `change`. The resource `scratch` has the unit `Mi`.
    fn parse_context(
        change: impl FnOnce(&mut ApplicationSubmissionContext),
    ) -> Result<ApplicationSubmission> {
        let mut context = ApplicationSubmissionContext {
            application_id: Some(ApplicationId::default()),
            am_container_spec: Some(ContainerLaunchContext::default()),
            resource: build_resource(1024),
            ..ApplicationSubmissionContext::default()
        };
        change(&mut context);

        let mut resource_types = ResourceTypes::default();
        resource_types.declare_resource("scratch", "Mi");
        let request = SubmitApplicationRequest {
            context: Some(context),
        };
        parse_submission_context(request.encode_to_vec().into(), &resource_types)
    }

    fn parse_master(change: impl FnOnce(&mut ApplicationSubmissionContext)) -> (Resources, String) {
        let stage = parse_context(change).unwrap().definition.stages.remove(0);
        let Some(Size::Resources(size)) = &stage.size else {
            panic!("the stage has no resources: {stage:?}");
        };
        (size.into(), stage.partition)
    }

    #[test]
    fn request_for_any_node_determines_the_masters_size_and_label() {
        for (label, expected_partition) in [
            (None, ""),
            (Some(""), DEFAULT_PARTITION_LABEL),
            (Some(" gpu "), "gpu"),
        ] {
            let any_node_request = ResourceRequest {
                node_label_expression: label.map(str::to_owned),
                ..build_request(ANY_NODE, 4096)
            };
            let master = parse_master(|context| {
                context.am_resource_requests = vec![build_request("node1", 1), any_node_request];
            });
            assert_eq!(master, (Resources::new(4096, 1), expected_partition.into()));
        }
    }

    #[test]
    fn custom_resources_are_converted_and_cannot_lower_the_memory() {
        let values = [
            ("memory-mb", 1, "Mi"),
            ("memory", 1, ""),
            ("yarn.io/gpu", 2, ""),
            ("scratch", 3, "Gi"),
            ("unused", 0, ""),
        ];
        let values = values.map(|(key, value, units)| ResourceInformation {
            key: key.into(),
            value: Some(value),
            units: Some(units.into()),
            r#type: None,
        });
        let (size, _) = parse_master(|context| {
            context.resource = Some(Resource {
                memory_mb: Some(2048),
                virtual_cores: Some(0),
                values: values.into(),
            });
        });
        assert_eq!(
            size,
            "memory=2048, vcores=1, gpu=2, scratch=3072"
                .parse()
                .unwrap()
        );
    }

    #[test]
    fn any_name_and_lifetime_that_yarn_accepts_is_valid() {
        let submission = parse_context(|context| {
            context.name = Some(format!("SELECT *\nFROM {}", "é".repeat(1000)));
            context.tags = ["ETL", "etl", "a"].map(str::to_owned).into();
            context.timeouts = vec![ApplicationTimeout {
                r#type: None,
                seconds: Some(i64::MAX),
            }];
        })
        .unwrap();

        let definition = submission.definition;
        assert!(
            definition.name.starts_with("SELECT * FROM é"),
            "{}",
            definition.name
        );
        assert_eq!(definition.name.len(), MAX_JOB_NAME_BYTES);
        assert_eq!(definition.max_runtime, MAX_RUNTIME.try_into().ok());
        assert_eq!(submission.launch.tags, ["a", "etl"]);
    }

    #[test]
    fn unsupported_or_incomplete_context_is_invalid() {
        type Change = fn(&mut ApplicationSubmissionContext);
        let cases: [(Change, &str); 7] = [
            (|context| context.unmanaged_am = Some(true), "unmanaged_am"),
            (
                |context| context.reservation_id = Some(Bytes::new()),
                "reservation_id",
            ),
            (|context| context.application_id = None, "application_id"),
            (
                |context| context.am_container_spec = None,
                "am_container_spec",
            ),
            (|context| context.resource = None, "resource"),
            (
                |context| context.am_resource_requests = vec![build_request("node1", 1)],
                "am_resource_requests",
            ),
            (
                |context| context.am_resource_requests = vec![build_request(ANY_NODE, 1); 2],
                "am_resource_requests",
            ),
        ];
        for (change, expected_field) in cases {
            let error = parse_context(change).err().expect(expected_field);
            assert_eq!(error.into_violations()[0].field, expected_field);
        }
    }

    #[test]
    fn only_tez_session_and_spark_client_mode_need_their_client() {
        const TEZ_DAG: &str = "java org.apache.tez.dag.app.DAGAppMaster 1><LOG_DIR>/stdout ";
        const TEZ_SESSION: &str =
            "java org.apache.tez.dag.app.DAGAppMaster --session 1><LOG_DIR>/stdout ";
        const SPARK_MASTER: &str = "org.apache.spark.deploy.yarn.ApplicationMaster";
        const QUOTED_LAUNCHER: &str = "'org.apache.spark.deploy.yarn.ExecutorLauncher'";

        for (application_type, command, expected) in [
            ("TEZ", &[TEZ_SESSION][..], true),
            ("TEZ", &[TEZ_DAG], false),
            (
                "SPARK",
                &["java", SPARK_CLIENT_MODE_CLASS, "--arg", "'driver:4040'"],
                true,
            ),
            ("notebook", &["java", SPARK_CLIENT_MODE_CLASS], true),
            (
                "SPARK",
                &["java", SPARK_MASTER, "--arg", QUOTED_LAUNCHER],
                false,
            ),
            (
                "SPARK",
                &["java", SPARK_MASTER, "--arg", TEZ_SESSION],
                false,
            ),
            (
                "MAPREDUCE",
                &["java org.apache.hadoop.mapreduce.v2.app.MRAppMaster"],
                false,
            ),
        ] {
            let submission = parse_context(|context| {
                context.application_type = Some(application_type.into());
                let spec = context.am_container_spec.get_or_insert_default();
                spec.command = command.iter().map(ToString::to_string).collect();
            });
            assert_eq!(
                submission.unwrap().launch.needs_client,
                expected,
                "{command:?}"
            );
        }
    }
}
