//! Builders that the unit tests of several modules share.

mod task;

pub use task::build_task;

use crate::pb;

/// A `capacity-scheduler.xml`. A name that does not start with `yarn.` or `schedgate.` receives the scheduler's prefix.
pub fn build_queue_files(properties: &[(impl AsRef<str>, impl AsRef<str>)]) -> Vec<pb::ConfigFile> {
    let mut xml = String::from("<configuration>\n");
    for (name, value) in properties {
        let (name, value) = (name.as_ref(), value.as_ref());
        let prefix = if name.starts_with("yarn.") || name.starts_with("schedgate.") {
            ""
        } else {
            "yarn.scheduler.capacity."
        };
        xml += &format!("<property><name>{prefix}{name}</name><value>{value}</value></property>\n");
    }
    xml += "</configuration>\n";

    vec![pb::ConfigFile {
        name: "capacity-scheduler.xml".into(),
        content: xml.into(),
    }]
}
