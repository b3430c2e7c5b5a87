//! Parses arbitrary bytes as the params of a policy, and as each file format of `policy import`.

#![no_main]

use schedgate::{
    pb,
    testing::{Candidate, ParamsEncoding, PolicyFormat, PolicyUpdate, Unroutable},
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for type_name in ["weighted-locality", "priority", "load-based"] {
        check_params(type_name, bytes);
    }
    for format in [PolicyFormat::Xml, PolicyFormat::Lines] {
        // This may fail, but must not panic.
        format.import_policies(bytes).ok();
    }
});

/// Asserts that `params` are preserved, and that the shares of a routable policy sum to 0 or 1.
fn check_params(type_name: &str, params: &[u8]) {
    let proto = pb::Policy {
        queue: "root.a".into(),
        r#type: type_name.into(),
        params: params.to_vec().into(),
        ..Default::default()
    };
    let update = PolicyUpdate::from_proto(
        "policy",
        proto,
        Unroutable::Allow,
        ParamsEncoding::default(),
    );
    let policy = update.unwrap().into_policy();
    assert_eq!(policy.to_proto().params, params);

    if let Ok(router) = policy.router() {
        let candidates = ["east", "west"].map(|id| Candidate {
            id,
            available_mb: 1,
        });
        let total: f64 = router.compute_shares(&candidates).iter().sum();
        assert!(
            total == 0.0 || (total - 1.0).abs() < 1e-9,
            "the shares sum to {total}"
        );
    }
}
