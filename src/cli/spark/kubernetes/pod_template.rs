//! Reads a role's pod template, whose other containers add to the size of each pod.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, bail};
use k8s_openapi::{
    api::core::v1::{Container, Pod, PodSpec},
    apimachinery::pkg::api::resource::Quantity,
};
use url::Url;

use super::role::Role;
use crate::{
    cli::{input, spark::properties::Properties},
    clusters::kubernetes::inventory::compute_pod_usage,
    resources::Resources,
};

#[derive(Default)]
pub struct PodTemplate {
    /// The property that names the file, if it is set.
    key: Option<String>,
    /// Without `spark_container`.
    spec: PodSpec,
    spark_container: Container,
}

impl PodTemplate {
    /// Returns an empty template if `role` has none.
    pub fn load(properties: &Properties, role: &Role) -> anyhow::Result<Self> {
        let key = role.format_key("podTemplateFile");
        let Some(location) = properties.get(&key) else {
            return Ok(Self::default());
        };
        let mut spec = read_pod_spec(location.trim()).with_context(|| key.clone())?;

        // Spark uses the first container if none has the name.
        let container_name = properties.get(&role.format_key("podTemplateContainerName"));
        let mut names = spec.containers.iter().map(|container| &container.name);
        let index = names.position(|name| Some(name) == container_name);
        let spark_container = if spec.containers.is_empty() {
            Container::default()
        } else {
            spec.containers.remove(index.unwrap_or(0))
        };

        Ok(Self {
            key: Some(key),
            spec,
            spark_container,
        })
    }

    pub fn get_key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// Returns the quota usage of a pod in which `spark_requests` override those of Spark's container.
    pub fn compute_charge(
        mut self,
        spark_requests: BTreeMap<String, Quantity>,
    ) -> anyhow::Result<Resources> {
        let resources = self.spark_container.resources.get_or_insert_default();
        resources
            .requests
            .get_or_insert_default()
            .extend(spark_requests);
        self.spec.containers.push(self.spark_container);

        let spec = serde_json::from_value(serde_json::to_value(self.spec)?)?;
        Ok(compute_pod_usage(&spec))
    }
}

fn read_pod_spec(location: &str) -> anyhow::Result<PodSpec> {
    let path = match Url::parse(location) {
        Ok(url) if matches!(url.scheme(), "file" | "local") => PathBuf::from(url.path()),
        Ok(url) => bail!(
            "the size of the pods is unknown, because the template has a URL with the scheme {}: use a local file, or \
             set the job's resources in SCHEDGATE_RESOURCES",
            url.scheme()
        ),
        Err(_) => PathBuf::from(location),
    };

    let pod: Pod = serde_norway::from_str(&input::read_text(&path)?)
        .with_context(|| format!("{} is not a pod template", path.display()))?;
    Ok(pod.spec.unwrap_or_default())
}
