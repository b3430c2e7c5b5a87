//! Parses arbitrary text as Mantis submit JSON. A valid job with stages must have a nonzero quota usage.

#![no_main]

use schedgate::testing::{Admission, JobSource, build_validation_response, parse_submission};

libfuzzer_sys::fuzz_target!(|json: &str| check_submission(json));

fn check_submission(json: &str) {
    let parsed = parse_submission(JobSource::MantisJson(json.into()), "");
    let Some(definition) = parsed.definition else {
        assert!(!parsed.violations.is_empty());
        return;
    };

    let state = schedgate_fuzz::create_empty_state();
    let admission = Admission::evaluate(&state, &definition, &[], parsed.violations);
    let response = build_validation_response(admission.into_dry_run());
    if response.valid && !definition.stages.is_empty() {
        let quota_usage = response
            .decision
            .and_then(|decision| decision.charge)
            .unwrap_or_default();
        assert!(quota_usage.memory_mb > 0);
        assert!(quota_usage.vcores > 0.0);
    }
}
