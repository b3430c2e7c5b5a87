//! Placement decisions, auto-created queues, administrators and refreshes.

use std::sync::Arc;

use super::support::{TWO_LEAVES, collect_reasons, load_config, parse_totals};
use crate::{
    error::Error,
    queues::{Placement, PlacementError, PlacementRequest, QueueConfig},
};

const TREE: &str = "root.queues=default,x,y,old,home,team;\
    root.x.queues=etl;root.y.queues=etl;root.x.etl.capacity=100;root.y.etl.capacity=100;\
    root.default.capacity=1w;root.x.capacity=1w;root.y.capacity=1w;root.old.capacity=1w;\
    root.home.capacity=1w;root.team.capacity=1w;root.old.state=STOPPED;\
    root.home.auto-create-child-queue.enabled=true;\
    root.team.auto-queue-creation-v2.enabled=true;root.team.auto-queue-creation-v2.max-queues=2;\
    root.acl_submit_applications=ann,bob;root.acl_administer_queue= ;root.x.acl_administer_queue= ops;\
    queue-mappings=u:bob:home.%user,g:dev:%primary_group,g:ops:root.x.etl";

fn submit_job(
    config: &QueueConfig,
    user: &str,
    group: &str,
    queue: &str,
) -> Result<Placement, PlacementError> {
    config.place_job(&PlacementRequest {
        user,
        groups: &[group.into()],
        queue,
        job_name: "job",
    })
}

fn collect_auto_created_paths(config: &QueueConfig) -> Vec<&str> {
    config
        .iter_queues()
        .filter(|queue| queue.is_auto_created)
        .map(|queue| &*queue.path)
        .collect()
}

#[test]
fn placement_explanation_names_matching_rule_and_acl() {
    let config = load_config(TREE).unwrap();
    let root_acl = "acl_submit_applications of root";
    let fallback = "the fallback of mapping rule 2 (g:dev:%primary_group), since the queue \"dev\" does not exist";

    for (user, group, queue, expected_path, needs_creation, source, acl) in [
        (
            "ann",
            "staff",
            "",
            "root.default",
            false,
            "the default queue",
            root_acl,
        ),
        (
            "ann",
            "staff",
            "team.new",
            "root.team.new",
            true,
            "the requested queue",
            root_acl,
        ),
        (
            "bob",
            "ops",
            "",
            "root.home.bob",
            true,
            "mapping rule 1 (u:bob:home.%user)",
            root_acl,
        ),
        (
            "cy",
            "ops",
            "default",
            "root.x.etl",
            false,
            "mapping rule 3 (g:ops:root.x.etl)",
            "acl_administer_queue of root.x",
        ),
        ("ann", "dev", "", "root.default", false, fallback, root_acl),
    ] {
        let placement = submit_job(&config, user, group, queue).unwrap();

        assert_eq!(&*placement.queue, expected_path);
        assert_eq!(placement.needs_creation, needs_creation);
        assert_eq!(placement.explanation, format!("{source}; allowed by {acl}"));
    }
}

#[test]
fn placement_error_has_expected_reason() {
    let config = load_config(TREE).unwrap();
    for (user, queue, expected_reason) in [
        ("ann", "absent", "UNKNOWN_QUEUE"),
        ("ann", "y.etl", "UNKNOWN_QUEUE"),
        ("ann", "etl", "AMBIGUOUS_QUEUE"),
        ("ann", "root.x", "QUEUE_NOT_LEAF"),
        ("ann", "old", "QUEUE_STOPPED"),
        ("ann", "root.home.ann", "QUEUE_NEEDS_RULE"),
        ("ann", "root.team.a.b.c", "QUEUE_NOT_CREATED"),
        ("ann", "root.team.a\u{1b}[2J", "QUEUE_NOT_CREATED"),
        ("cy", "root.y.etl", "QUEUE_ACCESS_DENIED"),
        ("cy", "root.team.new", "QUEUE_ACCESS_DENIED"),
    ] {
        let error = submit_job(&config, user, "staff", queue).unwrap_err();
        assert_eq!(error.reason, expected_reason, "{queue}");
    }
}

#[test]
fn rule_with_reject_policy_rejects_job() {
    let rules = r#"{"rules":[{"type":"user","matches":"cy","policy":"reject"}]}"#;
    let config = load_config(&format!(
        "{TWO_LEAVES};mapping-rule-format=json;mapping-rule-json={rules}"
    ))
    .unwrap();

    let error = submit_job(&config, "cy", "staff", "").unwrap_err();
    assert_eq!(error.reason, "REJECTED_BY_RULE");
}

#[test]
fn lookup_accepts_full_path_or_unambiguous_short_name() {
    let config = load_config(TREE).unwrap();

    assert_eq!(&*config.find_queue("old").unwrap().path, "root.old");
    assert_eq!(
        &*config.find_queue("root.y.etl").unwrap().path,
        "root.y.etl"
    );
    assert!(matches!(
        config.find_queue("y.etl"),
        Err(Error::NotFound { .. })
    ));

    let Err(Error::Invalid(violations)) = config.find_queue("etl") else {
        panic!("an ambiguous name must be an invalid argument");
    };
    assert_eq!(violations[0].reason, "AMBIGUOUS_QUEUE");
}

#[test]
fn auto_creation_adds_exactly_the_creatable_paths() {
    let leaf_paths = [
        "root.team.a.one",
        "root.x.no",
        "root.default",
        "root.home.bob",
        "root.team.b",
        "root.team.over",
    ];
    let config = load_config(TREE)
        .unwrap()
        .with_auto_created(&leaf_paths.map(Arc::from));

    assert_eq!(
        collect_auto_created_paths(&config),
        [
            "root.team.a",
            "root.team.a.one",
            "root.home.bob",
            "root.team.b"
        ]
    );
    assert!(config.iter_queues().is_sorted_by_key(|queue| queue.id));
    for queue in config.iter_queues() {
        assert!(queue.parent_id < Some(queue.id), "{}", queue.path);
    }
    assert!(
        !submit_job(&config, "ann", "staff", "one")
            .unwrap()
            .needs_creation
    );
}

#[test]
fn auto_created_queue_does_not_make_declared_name_ambiguous() {
    let leaf_paths = [
        "root.team.a.default",
        "root.team.a.team",
        "root.team.a.home",
        "root.team.a.twin",
        "root.team.b.twin",
    ];
    let mut config = load_config(TREE)
        .unwrap()
        .with_auto_created(&leaf_paths.map(Arc::from));

    for (user, queue, expected_path) in [
        ("ann", "", "root.default"),
        ("ann", "default", "root.default"),
        ("ann", "team.a.default", "root.team.a.default"),
        ("bob", "", "root.home.bob"),
    ] {
        let placement = submit_job(&config, user, "staff", queue).unwrap();
        assert_eq!(&*placement.queue, expected_path, "{user} {queue:?}");
    }

    let error = submit_job(&config, "ann", "staff", "twin").unwrap_err();
    assert_eq!(error.reason, "AMBIGUOUS_QUEUE");
    config.remove_leaf("root.team.a.twin");
    assert_eq!(
        &*config.find_queue("twin").unwrap().path,
        "root.team.b.twin"
    );
}

#[test]
fn administrator_must_be_listed_in_enabled_acl() {
    let groups = ["ops".to_owned()];
    let config = load_config(TREE).unwrap();
    assert!(config.is_administrator("root.x", "cy", &groups));
    assert!(config.is_administrator("root.x.etl", "cy", &groups));
    assert!(config.is_administrator("root.x.removed", "cy", &groups));
    assert!(!config.is_administrator("root.y.etl", "cy", &groups));
    assert!(!config.is_administrator("root.x.etl", "ann", &[]));

    for acl in ["", ";root.a.acl_administer_queue=*"] {
        let config = load_config(&format!("{TWO_LEAVES}{acl}")).unwrap();
        assert!(!config.is_administrator("root.a", "ann", &groups));
    }

    let config = load_config(&format!("{TREE};yarn.acl.enable=false")).unwrap();
    assert!(!config.is_administrator("root.x", "cy", &groups));
}

#[test]
fn refresh_rejects_removal_only_of_running_declared_queue() {
    let totals = parse_totals("memory=1Ti,vcores=100");
    let two_leaves = load_config(TWO_LEAVES).unwrap();
    let one_leaf = load_config("root.queues=a;root.a.capacity=100").unwrap();
    assert_eq!(
        QueueConfig::builtin().check_refresh(&two_leaves, &totals),
        Ok(())
    );

    let diagnostics = two_leaves.check_refresh(&one_leaf, &totals).unwrap_err();
    assert_eq!(collect_reasons(&diagnostics), ["QUEUE_NOT_STOPPED"]);
    assert_eq!(diagnostics[0].line, 1);

    let declared = load_config(TREE).unwrap();
    let extended = declared.with_auto_created(&["root.team.new".into()]);
    assert_eq!(extended.check_refresh(&declared, &totals), Ok(()));
}
