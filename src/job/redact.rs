//! The public part of a job's definition.
//!
//! Every message is destructured without `..`, so a new field does not compile until it is classified here.

use crate::pb::{self, job_definition::Launch, yarn_launch::Program};

/// Removes every private field from `definition`. The kind of launch is preserved.
pub fn redact_definition(definition: &mut pb::JobDefinition) {
    let pb::JobDefinition {
        launch,
        name: _,
        user: _,
        queue: _,
        partition: _,
        priority: _,
        labels: _,
        stages: _,
        cluster_selector: _,
        preferred_cluster: _,
        max_runtime: _,
        cluster: _,
        retry: _,
    } = definition;

    match launch {
        Some(Launch::Yarn(yarn)) => redact_yarn_launch(yarn),
        Some(Launch::Mantis(mantis)) => *mantis = pb::MantisLaunch::default(),
        Some(Launch::Task(task)) => *task = pb::TaskLaunch::default(),
        Some(Launch::Container(container)) => *container = pb::ContainerLaunch::default(),
        Some(Launch::Submitter(pb::SubmitterLaunch {
            command_digest,
            needs_yarn: _,
            needs_kubernetes: _,
            starts_driver_pod: _,
        })) => command_digest.clear(),
        Some(Launch::HadoopRpc(pb::HadoopRpcLaunch {
            application_id: _,
            application_type: _,
            tags: _,
            kerberos_authenticated: _,
            needs_client: _,
        }))
        | None => {}
    }
}

fn redact_yarn_launch(launch: &mut pb::YarnLaunch) {
    let pb::YarnLaunch {
        program,
        environment,
        local_resources,
        tags: _,
    } = launch;

    if let Some(Program::Command(command) | Program::MasterCommand(command)) = program {
        command.clear();
    }
    environment.clear();
    for resource in local_resources {
        let pb::LocalResource {
            url,
            name: _,
            archive: _,
            size: _,
            timestamp: _,
            visibility: _,
        } = resource;
        url.clear();
    }
}
