//! Lookup, revisions, etags and size limits of the policy set.

use bytes::Bytes;

use super::fixtures::{
    build_metadata, build_proto, build_weighted_proto, expect_violations, parse_update, set_policy,
};
use crate::{
    error::{Error, Result},
    federation::{PolicyRecord, PolicySet},
    pb,
};

fn prepare_batch(policies: &PolicySet, queues: &[&str]) -> Result<Vec<PolicyRecord>> {
    let updates = queues
        .iter()
        .map(|queue| parse_update(build_proto(queue, "t")).unwrap())
        .collect();
    policies.prepare_updates(updates, &build_metadata())
}

fn list_revisions(policies: &PolicySet, after_key: Option<&str>) -> Vec<i64> {
    policies
        .iter_after(after_key)
        .map(|policy| policy.record.revision)
        .collect()
}

#[test]
fn lookup_prefers_full_path_then_short_name_then_ancestors_then_default() {
    let mut policies = PolicySet::default();
    for unrelated_key in ["etl", "root.ETL.daily", "root.*", "root.etl.daily.x"] {
        set_policy(&mut policies, build_proto(unrelated_key, "uniform"));
    }
    assert!(policies.find_effective("root.etl.daily").is_none());

    for key in ["*", "root", "root.etl", "daily", "root.etl.daily"] {
        set_policy(&mut policies, build_proto(key, "uniform"));
        let effective = policies.find_effective("root.etl.daily").unwrap();
        assert_eq!(effective.record.queue, key);
    }
}

#[test]
fn stale_etag_is_rejected_even_after_deletion() {
    let metadata = build_metadata();
    let mut policies = PolicySet::default();
    let first = set_policy(&mut policies, build_proto("root.a", "one"));
    let stale_etag = first.to_etag();
    let conditional = pb::Policy {
        etag: stale_etag.clone(),
        ..build_proto("root.a", "two")
    };
    let second = set_policy(&mut policies, conditional.clone());

    let is_batch_rejected = |policies: &PolicySet| {
        let updates = vec![
            parse_update(build_proto("root.b", "t")).unwrap(),
            parse_update(conditional.clone()).unwrap(),
        ];
        matches!(
            policies.prepare_updates(updates, &metadata),
            Err(Error::StaleEtag(_))
        )
    };
    assert!(is_batch_rejected(&policies));

    let stale_deletion = policies.prepare_deletion("root.a", &stale_etag, "", &metadata);
    assert!(matches!(stale_deletion, Err(Error::StaleEtag(_))));

    let stale_rollback = policies.prepare_rollback(first, &stale_etag, "", &metadata);
    assert!(matches!(stale_rollback, Err(Error::StaleEtag(_))));

    let deletion = policies
        .prepare_deletion("root.a", &second.to_etag(), "", &metadata)
        .unwrap();
    policies.apply_record(deletion);
    assert!(is_batch_rejected(&policies));

    set_policy(&mut policies, build_proto("root.a", "one"));
    assert!(is_batch_rejected(&policies));
}

#[test]
fn rollback_creates_new_revision() {
    let metadata = build_metadata();
    let mut policies = PolicySet::default();
    let first = set_policy(
        &mut policies,
        build_weighted_proto("root.a", "", &[("east", 1.0)]),
    );
    let deletion = policies
        .prepare_deletion("root.a", "", "unused", &metadata)
        .unwrap();
    policies.apply_record(deletion.clone());
    assert_eq!(policies.revision(), 2);
    assert_eq!(policies.iter_after(None).count(), 0);

    let second_deletion = policies.prepare_deletion("root.a", "", "", &metadata);
    assert!(matches!(second_deletion, Err(Error::NotFound { .. })));

    let redundant_rollback = policies.prepare_rollback(deletion.clone(), "", "", &metadata);
    assert!(matches!(
        redundant_rollback,
        Err(Error::Precondition { .. })
    ));

    let restored = policies
        .prepare_rollback(first.clone(), "", "", &metadata)
        .unwrap();
    assert_eq!(
        restored,
        PolicyRecord {
            revision: 3,
            comment: "rollback to revision 1".into(),
            ..first
        }
    );

    policies.apply_record(restored);
    let rollback_to_deletion = policies
        .prepare_rollback(deletion, "", "", &metadata)
        .unwrap();
    assert!(rollback_to_deletion.deleted);
}

#[test]
fn empty_duplicate_or_oversized_batch_is_rejected() {
    for (queues, expected) in [
        (&[][..], "policies REQUIRED"),
        (&["a", "b", "a"], "policy.queue DUPLICATE"),
        (&vec!["a"; 10_001], "policies TOO_MANY"),
    ] {
        let result = prepare_batch(&PolicySet::default(), queues);
        assert_eq!(expect_violations(result), [expected]);
    }
}

#[test]
fn batch_is_numbered_in_request_order_and_listed_in_key_order() {
    let mut policies = PolicySet::default();
    let snapshot = policies.clone();
    for record in prepare_batch(&snapshot, &["c", "a", "b"]).unwrap() {
        policies.apply_record(record);
    }

    assert_eq!(list_revisions(&policies, None), [2, 3, 1]);
    assert_eq!(list_revisions(&policies, Some("a")), [3, 1]);
    assert_eq!(list_revisions(&policies, Some("bb")), [1]);
    assert!(list_revisions(&policies, Some("c")).is_empty());
    assert!(snapshot.get("a").is_none());
}

#[test]
fn full_set_rejects_additions_but_accepts_replacements_and_deletions() {
    let params = Bytes::from(vec![0; 1 << 20]);
    let build_large_proto = |queue: &str| pb::Policy {
        params: params.clone(),
        ..build_proto(queue, "t")
    };
    let mut policies = PolicySet::default();
    for index in 0..255 {
        set_policy(&mut policies, build_large_proto(&index.to_string()));
    }

    let addition = parse_update(build_large_proto("added")).unwrap();
    let result = policies.prepare_updates(vec![addition], &build_metadata());
    assert!(matches!(
        result,
        Err(Error::Precondition {
            reason: "POLICY_STORE_FULL",
            ..
        })
    ));

    set_policy(&mut policies, build_large_proto("0"));
    let deletion = policies
        .prepare_deletion("1", "", "", &build_metadata())
        .unwrap();
    policies.apply_record(deletion);
    set_policy(&mut policies, build_large_proto("added"));
}
