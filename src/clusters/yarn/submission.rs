//! Describes the YARN application that runs a job, independently of the API that submits it.

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::{
    cluster::YarnCluster,
    driver_state::YarnDriverState,
    master::{CommandLauncher, OutputKey, build_script_command},
};
use crate::{
    clusters::runtime::{DriverError, DriverResult, ErrorKind, SubmittedDefinition},
    job::Job,
    pb::{
        self, LocalResourceVisibility, job_definition::Launch, stage::Size, yarn_launch::Program,
    },
    resources::Resources,
};

/// The application type of a job, which is also one of its tags.
pub const JOB_APPLICATION_TYPE: &str = "schedgate";
/// With more attempts, YARN would run a command again.
pub const MAX_APP_ATTEMPTS: i32 = 1;

pub struct ApplicationSpec {
    pub id: String,
    pub name: String,
    /// The cluster's name for the job's queue.
    pub queue: String,
    pub priority: i32,
    /// The size of the ApplicationMaster's container.
    pub resources: Resources,
    pub tags: Vec<String>,
    /// The container's shell command, which also sets the job's environment. It is private text.
    pub command: String,
    pub local_resources: Vec<pb::LocalResource>,
    /// `None` if no stage has a partition.
    pub node_labels: Option<NodeLabels>,
    /// The value of `YarnDriverState::output_key`, which is committed before the submission is sent.
    pub output_key: Vec<u8>,
}

pub struct NodeLabels {
    /// The default of the application's containers.
    pub application: String,
    pub master: String,
}

impl ApplicationSpec {
    /// Returns the body of `POST /apps`, which cannot carry custom resources.
    pub fn to_rest_body(&self) -> String {
        let mut body = json!({
            "application-id": self.id,
            "application-name": self.name,
            "application-type": JOB_APPLICATION_TYPE,
            "queue": self.queue,
            "priority": self.priority,
            "max-app-attempts": MAX_APP_ATTEMPTS,
            "resource": { "memory": self.resources.memory_mb, "vCores": self.resources.ceil_vcores() },
            "application-tags": { "tag": self.tags },
            "am-container-spec": { "commands": { "command": [self.command] } },
        });

        // Hadoop 2 fails on an empty list.
        if !self.local_resources.is_empty() {
            let entries: Vec<_> = self.local_resources.iter().map(to_rest_resource).collect();
            body["am-container-spec"]["local-resources"] = json!({ "entry": entries });
        }
        if let Some(labels) = &self.node_labels {
            body["app-node-label-expression"] = labels.application.as_str().into();
            body["am-container-node-label-expression"] = labels.master.as_str().into();
        }
        body.to_string()
    }
}

/// Whether the job is a shell command, and not an ApplicationMaster.
pub fn is_shell_command(definition: &pb::JobDefinition) -> bool {
    match &definition.launch {
        Some(Launch::Yarn(launch)) => matches!(launch.program, Some(Program::Command(_))),
        _ => false,
    }
}

/// Returns the application that runs `job` on `cluster`.
pub fn build_application_spec(
    cluster: &YarnCluster,
    application_id: &str,
    job: &Job,
    submitted: &SubmittedDefinition,
) -> DriverResult<ApplicationSpec> {
    check_command_runtime(cluster, job)?;

    convert_job(cluster, application_id, job, submitted).map_err(|cause| {
        let message = "the job cannot be converted to a YARN submission";
        DriverError::new(ErrorKind::Rejected, message).with_diagnostics(&cause.to_string())
    })
}

/// Rejects a command that was assigned before the cluster's `master_binary` was removed or its
/// `master_expiry` was lowered.
fn check_command_runtime(cluster: &YarnCluster, job: &Job) -> DriverResult<()> {
    let runtime_ms = job.requirements.shell_command_runtime_ms;

    if runtime_ms > 0
        && let CommandLauncher::Unregistered { expiry } = cluster.command_launcher
        && runtime_ms as u128 >= expiry.as_millis()
    {
        let message = "the cluster has no master_binary, and its master_expiry is not above the job's max_runtime";
        return Err(DriverError::new(ErrorKind::Rejected, message));
    }
    Ok(())
}

fn convert_job(
    cluster: &YarnCluster,
    application_id: &str,
    job: &Job,
    submitted: &SubmittedDefinition,
) -> anyhow::Result<ApplicationSpec> {
    let definition = &submitted.definition;
    let Some(Launch::Yarn(launch)) = &definition.launch else {
        bail!("the job has no yarn launch");
    };

    let script = build_script(job, launch, &submitted.traceparent)?;
    let mut local_resources = launch.local_resources.clone();
    let mut output_key = find_output_key(job);
    let command = match &cluster.command_launcher {
        CommandLauncher::Master(master) if is_shell_command(definition) => {
            let key = output_key.get_or_insert_with(OutputKey::generate);
            local_resources.extend(master.get_local_resource());
            master.build_command(&script, *key)?
        }
        _ => build_script_command(&script),
    };

    let mut tags = vec![JOB_APPLICATION_TYPE.to_owned(), job.id().to_tag()];
    tags.extend_from_slice(&launch.tags);

    // The REST API defaults an omitted priority to -1, and so never applies the queue's default itself.
    let queue = cluster.get_queue_resolver().to_target_queue(&job.queue);
    let priority = match job.priority {
        0 => queue.default_priority,
        priority => priority,
    };

    Ok(ApplicationSpec {
        id: application_id.to_owned(),
        name: definition.name.clone(),
        queue: queue.name,
        priority,
        resources: get_master_resources(definition)?,
        tags,
        command,
        local_resources,
        node_labels: get_node_labels(job, definition),
        output_key: output_key.map_or_default(OutputKey::to_bytes),
    })
}

/// A repeated submission reuses the key of the first, since the cluster may accept either.
fn find_output_key(job: &Job) -> Option<OutputKey> {
    YarnDriverState::from_assignment(job.assignment.as_ref()?).get_output_key()
}

fn get_node_labels(job: &Job, definition: &pb::JobDefinition) -> Option<NodeLabels> {
    let partition = &job.requirements.partition;
    let mut stages = definition.stages.iter();
    let has_partition = !partition.is_empty() || stages.any(|stage| !stage.partition.is_empty());

    has_partition.then(|| NodeLabels {
        application: partition.clone(),
        master: job.requirements.get_first_stage_partition().to_owned(),
    })
}

/// Returns the resources of the first stage, which is the ApplicationMaster's container.
fn get_master_resources(definition: &pb::JobDefinition) -> anyhow::Result<Resources> {
    let size = definition
        .stages
        .first()
        .and_then(|stage| stage.size.as_ref());

    match size.context("the job's first stage has no resources")? {
        Size::Resources(resources) => Ok(Resources::from(resources)),
        Size::ResourcesText(text) => Ok(text.parse()?),
    }
}

/// Returns a script that exports the job's environment and then runs its command.
fn build_script(job: &Job, launch: &pb::YarnLaunch, traceparent: &str) -> anyhow::Result<String> {
    let (Program::Command(command) | Program::MasterCommand(command)) =
        launch.program.as_ref().context("the job has no command")?;

    let mut script = format_export("SCHEDGATE_JOB_ID", &job.id().to_string());
    script += &format_export("SCHEDGATE_ATTEMPT", &job.get_attempt_number().to_string());
    if !traceparent.is_empty() {
        script += &format_export("TRACEPARENT", traceparent);
    }
    for (name, value) in &launch.environment {
        script += &format_export(name, value);
    }

    script += command;
    Ok(script)
}

/// Validation allows only identifiers as `name`, and assumes this quoting for the script's length limit.
fn format_export(name: &str, value: &str) -> String {
    format!("export {name}='{}'\n", value.replace('\'', r"'\''"))
}

fn to_rest_resource(resource: &pb::LocalResource) -> Value {
    let visibility = match resource.visibility() {
        LocalResourceVisibility::Unspecified | LocalResourceVisibility::Application => {
            "APPLICATION"
        }
        LocalResourceVisibility::Private => "PRIVATE",
        LocalResourceVisibility::Public => "PUBLIC",
    };

    json!({
        "key": resource.name,
        "value": {
            "resource": resource.url,
            "type": if resource.archive { "ARCHIVE" } else { "FILE" },
            "visibility": visibility,
            "size": resource.size,
            "timestamp": resource.timestamp,
        },
    })
}
