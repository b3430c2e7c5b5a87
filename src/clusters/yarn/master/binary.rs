//! The setting `master_binary`: how the `schedgate` binary is distributed to a cluster's nodes.

use anyhow::ensure;
use serde::Deserialize;
use url::Url;

use crate::pb::{self, LocalResourceVisibility};

/// The path of a localized binary, relative to the container's working directory.
const LOCAL_RESOURCE_NAME: &str = "schedgate-master";

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "master_binary must be a path, or a table with url, size and timestamp"
)]
pub enum MasterBinary {
    /// Every node has it at this path.
    Installed(String),
    /// YARN downloads it.
    Localized {
        url: String,
        /// In bytes.
        size: i64,
        /// The file's modification time, in milliseconds since the Unix epoch.
        timestamp: i64,
    },
}

impl MasterBinary {
    pub(super) fn validate_values(&self) -> anyhow::Result<()> {
        match self {
            Self::Installed(path) => ensure!(
                path.starts_with('/') && !path.contains('\0'),
                "master_binary must be an absolute path on the nodes, or a table with url, size and timestamp"
            ),
            Self::Localized {
                url,
                size,
                timestamp,
            } => {
                // The error omits the URL, which may contain a credential.
                ensure!(
                    Url::parse(url).is_ok() && !url.contains(char::is_whitespace),
                    "master_binary.url must have a scheme, as in hdfs:///apps/schedgate, and %20 for each space"
                );
                ensure!(
                    *size > 0 && *timestamp > 0,
                    "master_binary has size {size} and timestamp {timestamp}, which must be the file's size in \
                     bytes and its modification time in milliseconds"
                );
            }
        }
        Ok(())
    }

    /// Returns the path with which a container executes it.
    pub(super) fn get_container_path(&self) -> String {
        match self {
            Self::Installed(path) => path.clone(),
            Self::Localized { .. } => format!("./{LOCAL_RESOURCE_NAME}"),
        }
    }

    pub(super) fn to_local_resource(&self) -> Option<pb::LocalResource> {
        let Self::Localized {
            url,
            size,
            timestamp,
        } = self
        else {
            return None;
        };

        Some(pb::LocalResource {
            name: LOCAL_RESOURCE_NAME.to_owned(),
            url: url.clone(),
            size: *size,
            timestamp: *timestamp,
            archive: false,
            // A node downloads a public file once for all users, and needs no delegation token for it.
            visibility: LocalResourceVisibility::Public.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use crate::clusters::ClusterSettings;

    fn validate_setting(value: &str) -> anyhow::Result<()> {
        let settings: ClusterSettings = toml::from_str(&format!("master_binary = {value}"))?;
        settings.yarn.master_binary.unwrap().validate_values()
    }

    #[test]
    fn path_and_url_are_valid() {
        validate_setting("'/opt/my tools/schedgate'").unwrap();
        validate_setting("{ url = 'hdfs:///apps/schedgate', size = 1, timestamp = 1 }").unwrap();
    }

    #[test]
    fn error_of_an_invalid_value_names_its_cause() {
        for (value, expected_cause) in [
            ("'schedgate'", "absolute path"),
            ("'hdfs:///apps/schedgate'", "url, size and timestamp"),
            ("{ url = 'hdfs:///a' }", "url, size and timestamp"),
            ("{ url = '/a', size = 1, timestamp = 1 }", "a scheme"),
            ("{ url = 'hdfs:///a b', size = 1, timestamp = 1 }", "%20"),
            (
                "{ url = 'hdfs:///a', size = 1, timestamp = 0 }",
                "timestamp 0",
            ),
        ] {
            let message = validate_setting(value).unwrap_err().to_string();

            assert!(message.contains(expected_cause), "{value}: {message}");
        }
    }
}
