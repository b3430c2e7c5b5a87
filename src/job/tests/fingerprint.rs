//! The fingerprint that decides whether a retried submission equals the original.

use serde_json::json;

use super::fixture::build_definition;
use crate::{
    job::compute_fingerprint,
    pb::{SubmitJobRequest, submit_job_request::Source},
};

fn build_json_request(json: &str) -> SubmitJobRequest {
    SubmitJobRequest {
        source: Some(Source::MantisJson(json.into())),
        ..Default::default()
    }
}

fn build_definition_request(json: &str) -> SubmitJobRequest {
    let definition = build_definition(json!({"mantis": {"json": json}}));
    SubmitJobRequest {
        source: Some(Source::Job(definition)),
        ..Default::default()
    }
}

#[test]
fn fingerprint_depends_on_value_of_mantis_json_and_not_on_formatting() {
    for build_request in [build_json_request, build_definition_request] {
        let hash_json = |json: &str| compute_fingerprint(&build_request(json));

        let original = hash_json(r#"{"a": {"x": 1, "y": [1, 2]}, "b": "é"}"#);
        let reformatted = hash_json(r#"{"b":"\u00e9","a":{"y":[1,2],"x":1.0}}"#);
        let reordered_array = hash_json(r#"{"a": {"x": 1, "y": [2, 1]}, "b": "é"}"#);

        assert_eq!(original, reformatted);
        assert_ne!(original, reordered_array);
        assert_ne!(hash_json("{"), hash_json("["));
    }
}

#[test]
fn fingerprint_depends_on_refuse_if_waiting() {
    let request = build_json_request("{}");
    let modified_request = SubmitJobRequest {
        refuse_if_waiting: true,
        ..request.clone()
    };

    assert_ne!(
        compute_fingerprint(&request),
        compute_fingerprint(&modified_request)
    );
}
