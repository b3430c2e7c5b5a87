//! Builds the suspended Job of one attempt, from a namespace's template and the job's typed fields.

use std::collections::BTreeMap;

use anyhow::Context;
use serde_json::{Value, json};

use super::{
    inventory::{PodPlacement, to_quantities},
    labels::{CLUSTER_ANNOTATION, MAIN_CONTAINER, build_job_labels, build_job_name},
    pod_template::{PodTemplate, append_items},
};
use crate::{
    clusters::{
        runtime::{AssignedJob, DriverError, DriverResult, ErrorKind},
        settings::ClusterSettings,
    },
    pb::{self, job_definition::Launch},
};

const COMPLETION_INDEX_FIELD: &str =
    "metadata.annotations['batch.kubernetes.io/job-completion-index']";

pub struct JobManifest {
    pub namespace: String,
    pub name: String,
    pub json: Value,
}

pub struct ManifestBuilder {
    settings: ClusterSettings,
    /// By namespace.
    templates: BTreeMap<String, PodTemplate>,
}

impl ManifestBuilder {
    /// Reads the template of each namespace.
    pub fn load(settings: &ClusterSettings) -> anyhow::Result<Self> {
        let mut templates = BTreeMap::new();
        for namespace in settings.kubernetes.list_namespaces() {
            let pod_settings = settings.kubernetes.pod_settings.get(namespace);
            let template = PodTemplate::load(&pod_settings.cloned().unwrap_or_default())
                .with_context(|| format!("pod_settings.{namespace}"))?;
            templates.insert(namespace.to_owned(), template);
        }

        Ok(Self {
            settings: settings.clone(),
            templates,
        })
    }

    /// Returns the tolerations and the node selector of each namespace's pods.
    pub fn list_placements(&self) -> BTreeMap<String, PodPlacement> {
        self.templates
            .iter()
            .map(|(namespace, template)| (namespace.clone(), template.to_placement()))
            .collect()
    }

    /// An error has the kind `ErrorKind::Rejected`.
    pub fn build_manifest(
        &self,
        assigned: AssignedJob,
        definition: &pb::JobDefinition,
    ) -> DriverResult<JobManifest> {
        let job = assigned.job;
        let Some(Launch::Container(launch)) = &definition.launch else {
            return Err(build_rejection("the job has no container launch".into()));
        };
        let Some(namespace) = self.settings.kubernetes.find_namespace(&job.queue) else {
            return Err(build_rejection(format!("{} has no namespace", job.queue)));
        };
        let instance_count = get_instance_count(definition);

        let mut template = self.templates[namespace].as_json().clone();
        add_metadata(&mut template["metadata"], assigned, definition);
        let expressions = self.build_partition_expressions(&job.requirements.partition)?;
        add_node_requirements(&mut template["spec"], &expressions);
        let container = &mut template["spec"]["containers"][0];
        validate_mount_variables(container, launch)?;
        set_launch(container, assigned, launch);
        self.set_variables(container, assigned, launch, instance_count);

        let name = build_job_name(job);
        let mut json = json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": { "name": name },
            "spec": { "suspend": true, "backoffLimit": 0 },
        });
        add_metadata(&mut json["metadata"], assigned, definition);
        json["spec"]["template"] = template;
        if instance_count > 1 {
            json["spec"]["completionMode"] = json!("Indexed");
            json["spec"]["completions"] = json!(instance_count);
            json["spec"]["parallelism"] = json!(instance_count);
        }

        Ok(JobManifest {
            namespace: namespace.to_owned(),
            name,
            json,
        })
    }

    /// Returns the node selector requirements that confine a pod to the nodes of `partition`.
    fn build_partition_expressions(&self, partition: &str) -> DriverResult<Vec<Value>> {
        let is_default_partition = partition.is_empty();
        let mut expressions = Vec::new();

        for (name, label) in &self.settings.kubernetes.partition_labels {
            let build_expression = |operator: &str| json!({ "key": label.key, "operator": operator, "values": [label.value] });
            if name == partition {
                expressions.push(build_expression("In"));
                return Ok(expressions);
            }
            if !is_default_partition || !self.settings.non_exclusive_partitions.contains(name) {
                expressions.push(build_expression("NotIn"));
            }
        }

        if !is_default_partition {
            let message = format!("the partition {partition:?} is not in partition_labels");
            return Err(build_rejection(message));
        }
        Ok(expressions)
    }

    /// A variable of the gateway replaces one of the job, which replaces one of the operator.
    fn set_variables(
        &self,
        container: &mut Value,
        assigned: AssignedJob,
        launch: &pb::ContainerLaunch,
        instance_count: u32,
    ) {
        let job = assigned.job;
        let gateway_variables = [
            ("SCHEDGATE_JOB_ID", job.id().to_string()),
            ("SCHEDGATE_JOB_CLUSTER", job.cluster().to_owned()),
            ("SCHEDGATE_JOB_QUEUE", job.queue.clone()),
            ("SCHEDGATE_JOB_USER", job.user.clone()),
            ("SCHEDGATE_ATTEMPT", job.get_attempt_number().to_string()),
            ("SCHEDGATE_INSTANCE_COUNT", instance_count.to_string()),
        ];
        let mut values = self.settings.environment.clone();
        values.extend(launch.environment.clone());
        values.extend(gateway_variables.map(|(name, value)| (name.to_owned(), value)));

        let mut variables = BTreeMap::new();
        for (name, value) in &values {
            let variable = json!({ "name": name, "value": escape_references(value) });
            variables.insert(name.as_str(), variable);
        }
        let index_name = "SCHEDGATE_INSTANCE_INDEX";
        let index_variable = if instance_count > 1 {
            let source = json!({ "fieldRef": { "fieldPath": COMPLETION_INDEX_FIELD } });
            json!({ "name": index_name, "valueFrom": source })
        } else {
            json!({ "name": index_name, "value": "0" })
        };
        variables.insert(index_name, index_variable);

        if let Value::Array(template_variables) = &mut container["env"] {
            template_variables.retain(|variable| {
                !variables.contains_key(variable["name"].as_str().unwrap_or_default())
            });
        }
        append_items(&mut container["env"], variables.into_values().collect());
    }
}

/// A container job has exactly one stage.
pub fn get_instance_count(definition: &pb::JobDefinition) -> u32 {
    let stage = definition.stages.first();
    stage.map_or(1, |stage| stage.instances.unsigned_abs())
}

fn build_rejection(message: String) -> DriverError {
    DriverError::new(ErrorKind::Rejected, message)
}

fn add_metadata(metadata: &mut Value, assigned: AssignedJob, definition: &pb::JobDefinition) {
    let job = assigned.job;
    for (key, value) in build_job_labels(job.id(), assigned.assignment.id) {
        metadata["labels"][key] = json!(value);
    }

    let annotations = &mut metadata["annotations"];
    annotations[CLUSTER_ANNOTATION] = json!(job.cluster());
    annotations["schedgate.io/user"] = json!(job.user);
    annotations["schedgate.io/queue"] = json!(job.queue);
    annotations["schedgate.io/name"] = json!(definition.name);
}

/// The terms of a node affinity are alternatives, so each of the template's receives all `expressions`.
fn add_node_requirements(pod_spec: &mut Value, expressions: &[Value]) {
    if expressions.is_empty() {
        return;
    }

    let node_affinity = &mut pod_spec["affinity"]["nodeAffinity"];
    let selector = &mut node_affinity["requiredDuringSchedulingIgnoredDuringExecution"];
    let terms = &mut selector["nodeSelectorTerms"];
    if terms.get(0).is_none() {
        *terms = json!([{}]);
    }
    for term in terms.as_array_mut().into_iter().flatten() {
        append_items(&mut term["matchExpressions"], expressions.to_vec());
    }
}

/// A variable that the template uses in a `subPathExpr` would let a user choose the mounted directory.
fn validate_mount_variables(container: &Value, launch: &pb::ContainerLaunch) -> DriverResult<()> {
    let mounts = container["volumeMounts"].as_array().into_iter().flatten();
    for expression in mounts.filter_map(|mount| mount["subPathExpr"].as_str()) {
        let mut names = launch.environment.keys();
        if let Some(name) = names.find(|name| expression.contains(&format!("$({name})"))) {
            return Err(build_rejection(format!(
                "a job may not set the variable {name}, which the pod template uses in a subPathExpr"
            )));
        }
    }
    Ok(())
}

fn set_launch(container: &mut Value, assigned: AssignedJob, launch: &pb::ContainerLaunch) {
    let command = launch.command.iter();
    container["name"] = json!(MAIN_CONTAINER);
    container["image"] = json!(launch.image);
    container["command"] = command.map(|text| escape_references(text)).collect();
    container["args"] = json!([]);

    // A CPU limit would only throttle the job on a node that has idle CPUs.
    let mut quantities = to_quantities(&assigned.job.requirements.last_container);
    container["resources"] = json!({ "requests": quantities });
    quantities.remove("cpu");
    container["resources"]["limits"] = json!(quantities);
}

/// The kubelet expands `$(NAME)` in commands and variables, and reduces `$$` to `$`.
fn escape_references(text: &str) -> String {
    text.replace('$', "$$")
}
