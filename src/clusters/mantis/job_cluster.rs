//! A Mantis job cluster: a named job template, with default resources for each artifact version.

use serde::Deserialize;
use serde_json::value::RawValue;

#[derive(Deserialize)]
pub struct JobCluster {
    #[serde(rename = "jars")]
    artifacts: Vec<Artifact>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Artifact {
    version: Option<String>,
    uploaded_at: Option<i64>,
    scheduling_info: Option<Box<RawValue>>,
}

impl JobCluster {
    /// Returns the `schedulingInfo` JSON of `version`, or else of the latest version.
    ///
    /// An unknown version is valid if the job supplies its own artifact. Otherwise the master
    /// rejects the submission.
    pub fn get_scheduling_info(&self, version: Option<&str>) -> &str {
        let selected = self.artifacts.iter().max_by_key(|artifact| {
            let is_requested = version.is_some() && artifact.version.as_deref() == version;
            (is_requested, artifact.uploaded_at)
        });

        let scheduling_info = selected.and_then(|artifact| artifact.scheduling_info.as_deref());
        scheduling_info.map_or("null", RawValue::get)
    }
}
