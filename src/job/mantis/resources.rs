//! The resources that a Mantis master allocates to a worker.

use crate::{
    pb::{self, stage::Size},
    resources::Resources,
};

/// The bandwidth that a master substitutes for a requested bandwidth of 0.
pub const DEFAULT_NETWORK_MBPS: i64 = 128;

/// Returns the resources that a master allocates for `requested`.
pub fn normalize_resources(mut requested: Resources) -> Resources {
    if requested.network_mbps == 0 {
        requested.network_mbps = DEFAULT_NETWORK_MBPS;
    }
    requested
}

/// Returns the resources of one worker of `stage`, or `None` if they are unset or fail to parse.
///
/// Mantis has no custom resources, so no resource types are needed.
pub fn resolve_worker_resources(stage: &pb::Stage) -> Option<Resources> {
    let requested = match stage.size.as_ref()? {
        Size::Resources(proto) => Resources::from(proto),
        Size::ResourcesText(text) => text.parse().ok()?,
    };
    Some(normalize_resources(requested))
}
