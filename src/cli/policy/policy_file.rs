//! Reads a policy from the JSON that `schedgate policy get -o json` prints.

use std::path::Path;

use anyhow::Context;
use prost_reflect::DynamicMessage;
use serde_json::Value;

use crate::{
    cli::{input, output},
    pb,
};

/// Returns the policy at `path` with its queue set to `queue`. Its etag is cleared if its queue was another.
pub fn read_policy_file(path: &Path, queue: &str) -> anyhow::Result<pb::Policy> {
    let text = input::read_text(path)?;
    let mut policy = parse_policy(&text).with_context(|| input::format_path(path))?;

    if policy.queue != queue {
        policy.queue = queue.to_owned();
        policy.etag.clear();
    }
    Ok(policy)
}

/// Accepts a `GetPolicyResponse`, or its `policy` alone.
fn parse_policy(text: &str) -> anyhow::Result<pb::Policy> {
    let document: Value = serde_json::from_str(text).context("invalid JSON")?;
    let json = document.get("policy").unwrap_or(&document);

    let descriptor = output::get_descriptor::<pb::Policy>()?;
    Ok(DynamicMessage::deserialize(descriptor, json)?.transcode_to()?)
}
