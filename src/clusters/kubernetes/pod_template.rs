//! The base of every pod in one namespace: the operator's template and settings, and secure defaults.

use std::{fs, path::Path};

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{inventory::PodPlacement, settings::PodSettings};

/// The user `nobody`. With `runAsNonRoot` alone, an image whose default user is root would not start.
const DEFAULT_USER_ID: i64 = 65534;

/// It is stored as JSON, so that it can have fields that are newer than the gateway.
pub struct PodTemplate {
    /// A valid `PodTemplateSpec` with exactly one container.
    json: Value,
    parsed_spec: PodSpec,
}

impl PodTemplate {
    pub fn load(settings: &PodSettings) -> anyhow::Result<Self> {
        let mut json = match &settings.template {
            Some(path) => read_template(path)
                .with_context(|| format!("cannot use the template {}", path.display()))?,
            None => json!({}),
        };

        let spec = &mut json["spec"];
        spec["restartPolicy"] = json!("Never");
        if spec["containers"][0].is_null() {
            spec["containers"] = json!([{}]);
        }
        if let Some(service_account) = &settings.service_account {
            spec["serviceAccountName"] = json!(service_account);
        }
        append_items(&mut spec["tolerations"], settings.tolerations.clone());
        apply_defaults(spec);

        let parsed_spec = parse_template(&json)?.spec.unwrap_or_default();
        Ok(Self { json, parsed_spec })
    }

    pub fn as_json(&self) -> &Value {
        &self.json
    }

    pub fn to_placement(&self) -> PodPlacement {
        PodPlacement {
            tolerations: self.parsed_spec.tolerations.clone().unwrap_or_default(),
            node_selector: self.parsed_spec.node_selector.clone().unwrap_or_default(),
        }
    }
}

/// Appends `items` to `array`, which may be null.
pub fn append_items(array: &mut Value, items: Vec<Value>) {
    match array {
        Value::Array(existing_items) => existing_items.extend(items),
        _ if items.is_empty() => {}
        _ => *array = items.into(),
    }
}

fn read_template(path: &Path) -> anyhow::Result<Value> {
    let manifest: Value = serde_norway::from_slice(&fs::read(path)?)?;
    ensure!(
        manifest.is_object() && manifest.get("kind").is_none_or(|kind| kind == "Pod"),
        "it is not a Pod manifest"
    );
    for key in manifest.as_object().into_iter().flat_map(|map| map.keys()) {
        ensure!(
            ["apiVersion", "kind", "metadata", "spec", "status"].contains(&key.as_str()),
            "a Pod has no field {key:?}; it has metadata and spec"
        );
    }

    let spec = parse_template(&manifest)?.spec.unwrap_or_default();
    ensure!(
        spec.containers.len() <= 1 && spec.init_containers.unwrap_or_default().is_empty(),
        "it may have only one container, and no init container: a job requests resources for no other"
    );

    let metadata = &manifest["metadata"];
    Ok(json!({
        "metadata": { "labels": metadata["labels"], "annotations": metadata["annotations"] },
        "spec": manifest["spec"],
    }))
}

fn parse_template(json: &Value) -> anyhow::Result<PodTemplateSpec> {
    let mut track = serde_path_to_error::Track::new();
    let deserializer = serde_path_to_error::Deserializer::new(json, &mut track);
    PodTemplateSpec::deserialize(deserializer).with_context(|| track.path().to_string())
}

/// Sets the fields that the Pod Security level `restricted` requires, wherever the template has no value.
fn apply_defaults(spec: &mut Value) {
    set_default(&mut spec["automountServiceAccountToken"], json!(false));
    set_default(&mut spec["enableServiceLinks"], json!(false));

    let container = &mut spec["containers"][0];
    let message_policy = json!("FallbackToLogsOnError");
    set_default(&mut container["terminationMessagePolicy"], message_policy);
    let container_context = &mut container["securityContext"];
    if container_context.get("privileged") != Some(&json!(true)) {
        set_default(
            &mut container_context["allowPrivilegeEscalation"],
            json!(false),
        );
        set_default(
            &mut container_context["capabilities"]["drop"],
            json!(["ALL"]),
        );
    }
    let container_context = container_context.clone();

    let pod_context = &mut spec["securityContext"];
    let seccomp_profile = json!({ "type": "RuntimeDefault" });
    set_default(&mut pod_context["seccompProfile"], seccomp_profile);

    let find_value = |key: &str| container_context.get(key).or(pod_context.get(key)).cloned();
    match (find_value("runAsNonRoot"), find_value("runAsUser")) {
        (Some(_), _) => {}
        (None, Some(user_id)) => pod_context["runAsNonRoot"] = json!(user_id != 0),
        (None, None) => {
            pod_context["runAsNonRoot"] = json!(true);
            pod_context["runAsUser"] = json!(DEFAULT_USER_ID);
        }
    }
}

fn set_default(field: &mut Value, default: Value) {
    if field.is_null() {
        *field = default;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load_template(yaml: &str) -> anyhow::Result<PodTemplate> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, yaml).unwrap();
        PodTemplate::load(&PodSettings {
            template: Some(file.path().to_owned()),
            ..PodSettings::default()
        })
    }

    #[test]
    fn template_overrides_the_default_user() {
        for (context, expected_non_root, expected_user_id) in [
            ("{}", true, Some(65534)),
            ("{runAsUser: 1000}", true, Some(1000)),
            ("{runAsUser: 0}", false, Some(0)),
            ("{runAsNonRoot: true}", true, None),
            ("{runAsNonRoot: false}", false, None),
        ] {
            let template = load_template(&format!("spec: {{securityContext: {context}}}")).unwrap();

            let pod_context = &template.as_json()["spec"]["securityContext"];
            assert_eq!(pod_context["runAsNonRoot"], expected_non_root, "{context}");
            assert_eq!(
                pod_context["runAsUser"].as_i64(),
                expected_user_id,
                "{context}"
            );
        }
    }

    #[test]
    fn load_rejects_an_invalid_template() {
        for (yaml, expected_cause) in [
            ("[1]", "not a Pod manifest"),
            ("kind: Deployment", "not a Pod manifest"),
            ("nodeSelector: {pool: a}", "no field \"nodeSelector\""),
            ("spec: 3", "invalid type"),
            ("metadata: {labels: [a]}", "invalid type"),
            ("spec: {securityContext: [a]}", "invalid type"),
            (
                "spec: {containers: [{name: a}, {name: b}]}",
                "only one container",
            ),
            ("spec: {initContainers: [{name: a}]}", "no init container"),
        ] {
            let error = load_template(yaml).err().expect(yaml);

            assert!(format!("{error:#}").contains(expected_cause), "{error:#}");
        }
    }
}
