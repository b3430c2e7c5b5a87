//! Hashes a submit request, to distinguish a retry from a different request with the same request id.

use prost::Message;
use ring::digest::{SHA256, digest};

use super::mantis;
use crate::pb::{self, job_definition::Launch, submit_job_request::Source};

/// Returns a truncated SHA-256 hash that is equal for requests that decode to equal messages.
///
/// Whitespace and key order in Mantis JSON do not affect it. Fingerprints are stored, so the
/// algorithm is part of the stored format.
pub fn compute_fingerprint(request: &pb::SubmitJobRequest) -> [u8; 16] {
    let encoded = match canonicalize_request(request) {
        Some(canonical_request) => canonical_request.encode_to_vec(),
        None => request.encode_to_vec(),
    };

    compute_truncated_hash(&encoded)
}

/// Returns the fingerprint of every application of `user`. As in YARN, a repeated submission need not be identical.
pub fn compute_application_fingerprint(user: &str) -> [u8; 16] {
    compute_truncated_hash(user.as_bytes())
}

fn compute_truncated_hash(bytes: &[u8]) -> [u8; 16] {
    let hash = digest(&SHA256, bytes);
    std::array::from_fn(|index| hash.as_ref()[index])
}

/// Returns a copy of `request` with canonical Mantis JSON, or `None` if it has no valid Mantis JSON.
fn canonicalize_request(request: &pb::SubmitJobRequest) -> Option<pb::SubmitJobRequest> {
    let submitted_json = match request.source.as_ref()? {
        Source::MantisJson(json) => json.as_str(),
        Source::Job(definition) => mantis::get_launch_json(definition)?,
    };
    let json = mantis::canonicalize_json(submitted_json)?;

    let mut request = request.clone();
    if let Some(Source::Job(definition)) = &mut request.source {
        definition.launch = Some(Launch::Mantis(pb::MantisLaunch { json }));
    } else {
        request.source = Some(Source::MantisJson(json));
    }
    Some(request)
}
