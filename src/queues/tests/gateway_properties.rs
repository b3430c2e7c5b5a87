//! The `schedgate.FULL_PATH.NAME` properties, and the limits on priorities.

use super::support::{TWO_LEAVES, build_capacities, collect_reasons, format_properties};
use super::support::{build_file, load_config};
use crate::queues::{EffectiveCapacities, QueueConfig, UserLimitRule};

const TREE: &str = "root.queues=a,p,auto;root.a.capacity=1w;root.p.capacity=1w;root.auto.capacity=1w;\
    root.p.queues=x,y;root.p.x.capacity=1w;root.p.y.capacity=1w;root.auto.auto-queue-creation-v2.enabled=true";

#[test]
fn settings_are_inherited_from_nearest_ancestor() {
    let config = load_config(&format!(
        "{TREE};schedgate.root.preemptible=true;schedgate.root.p.preemptible=false;\
         schedgate.root.p.y.preemptible= TRUE ;schedgate.root.auto.strict-user-limit=true;\
         schedgate.root.auto.ann.strict-user-limit=false;schedgate.root.auto.max-priority=7;\
         schedgate.root.auto.team.max-priority=-1"
    ))
    .unwrap()
    .with_auto_created(&["root.auto.ann".into(), "root.auto.team.bob".into()]);
    assert_eq!(config.diagnostics(), []);
    assert!(config.has_preemptible_queues());

    for (path, is_preemptible, is_strict, max_priority) in [
        ("root.a", true, false, None),
        ("root.p.x", false, false, None),
        ("root.p.y", true, false, None),
        ("root.auto.ann", true, false, Some(7)),
        ("root.auto.team.bob", true, true, Some(-1)),
    ] {
        let settings = config.get_queue(path).unwrap().gateway;
        let actual = (
            settings.is_preemptible,
            settings.user_limit_rule == UserLimitRule::WholeJob,
            settings.max_priority,
        );
        assert_eq!(actual, (is_preemptible, is_strict, max_priority), "{path}");
    }
}

#[test]
fn application_size_is_inherited_from_nearest_ancestor_that_matches_the_type() {
    let config = load_config(&format!(
        "{TREE};schedgate.root.application-size=memory=1g;schedgate.root.application-size-spark=memory=2g;\
         schedgate.root.p.application-size-apache-flink=memory=3g;schedgate.root.p.y.application-size=memory=4g"
    ))
    .unwrap();
    assert_eq!(config.diagnostics(), []);

    for (path, application_type, expected_gibibytes) in [
        ("root.a", "MAPREDUCE", 1),
        ("root.a", "SPARK", 2),
        ("root.a", "Apache Flink", 1),
        ("root.auto.ann", "SPARK", 2),
        ("root.p.x", "Apache Flink", 3),
        ("root.p.x", "SPARK", 2),
        ("root.p.y", "SPARK", 4),
    ] {
        let size = config.find_application_size(path, application_type);
        let memory_mb = size.map(|size| size.memory_mb);
        assert_eq!(
            memory_mb,
            Some(expected_gibibytes * 1024),
            "{application_type} in {path}"
        );
    }
}

#[track_caller]
fn assert_property_error(property: &str, reason: &str, expected_text: &str) {
    let diagnostics = load_config(&format!("{TREE};{property}")).expect_err(property);
    assert_eq!(collect_reasons(&diagnostics), [reason], "{property}");
    assert!(
        diagnostics[0].message.contains(expected_text),
        "{diagnostics:?}"
    );
}

#[test]
fn invalid_properties_are_errors() {
    for (property, reason, expected_text) in [
        (
            "schedgate.root.a.mode=shadow",
            "BAD_VALUE",
            "enforce or observe",
        ),
        (
            "schedgate.root.a.preemptible=yes",
            "BAD_VALUE",
            "true or false",
        ),
        (
            "schedgate.root.strict-user-limit=1",
            "BAD_VALUE",
            "true or false",
        ),
        (
            "schedgate.root.max-priority=2147483648",
            "BAD_NUMBER",
            "32-bit",
        ),
        (
            "schedgate.root.a.application-size=large",
            "BAD_VALUE",
            "key=amount",
        ),
        (
            "schedgate.root.a.application-size-SPARK=memory=1g",
            "UNKNOWN_KEY",
            "application-size-spark",
        ),
        (
            "schedgate.root.a.application-sizes=memory=1g",
            "UNKNOWN_KEY",
            "did you mean application-size?",
        ),
        (
            "schedgate.root.a.preemptable=true",
            "UNKNOWN_KEY",
            "did you mean preemptible?",
        ),
        (
            "schedgate.root.a.capacity=5",
            "UNKNOWN_KEY",
            "is not one of mode,",
        ),
        (
            "schedgate.x.mode=observe",
            "UNKNOWN_KEY",
            "schedgate.root.p.x.mode",
        ),
        (
            "schedgate.mode=observe",
            "UNKNOWN_KEY",
            "schedgate.root.mode",
        ),
        ("schedgat.root.a.mode=observe", "UNKNOWN_KEY", "prefix"),
    ] {
        assert_property_error(property, reason, expected_text);
    }
}

#[test]
fn invalid_priority_acls_are_errors() {
    for (property, reason, expected_text) in [
        (
            "root.a.acl_application_max_priority=[user=a max-priority=1]",
            "BAD_VALUE",
            "max-priority",
        ),
        (
            "root.a.acl_application_max_priority=[user=a max_priority=x]",
            "BAD_VALUE",
            "32-bit",
        ),
        (
            "root.a.acl_application_max_priority=[user=a]",
            "BAD_VALUE",
            "no max_priority",
        ),
        (
            "root.a.acl_application_max_priority=[max_priority=1]",
            "BAD_VALUE",
            "no user",
        ),
    ] {
        assert_property_error(property, reason, expected_text);
    }
}

#[test]
fn ineffective_properties_are_warnings() {
    for (property, reason, expected_text) in [
        ("schedgate.root.b.mode=observe", "UNKNOWN_QUEUE", "root.b"),
        (
            "schedgate.root.auto.*.mode=observe",
            "UNKNOWN_QUEUE",
            "root.auto.*",
        ),
        (
            "root.a.preemptable=true",
            "UNKNOWN_KEY",
            "schedgate.root.a.preemptible",
        ),
        (
            "root.p.acl_application_max_priority=[user=a max_priority=1]",
            "IGNORED_KEY",
            "leaf",
        ),
        (
            "root.a.acl_application_max_priority=[group=g max_priority=1]",
            "ACL_ORDER",
            "as users",
        ),
        (
            "root.a.acl_application_max_priority=ann",
            "ACL_WITHOUT_EFFECT",
            "no entry",
        ),
    ] {
        let config = load_config(&format!("{TREE};{property}")).expect(property);
        let diagnostics = config.diagnostics();
        assert_eq!(collect_reasons(diagnostics), [reason], "{property}");
        assert!(
            diagnostics[0].message.contains(expected_text),
            "{diagnostics:?}"
        );
    }
}

#[test]
fn other_keys_with_gateway_prefix_are_ignored() {
    let config = load_config(&format!("{TWO_LEAVES};schedgate.token=secret")).unwrap();
    assert_eq!(config.diagnostics(), []);
}

#[test]
fn stored_files_load_despite_invalid_priority_acl() {
    let properties = format!("{TWO_LEAVES};root.a.acl_application_max_priority=[user=a]");
    let files = [build_file("queues.txt", format_properties(&properties))];

    let config = QueueConfig::load_stored(crate::queues::ConfigSource::from_files(&files)).unwrap();
    assert!(!config.get_queue("root.a").unwrap().has_priority_acl());
}

#[test]
fn priority_acl_matches_hadoop() {
    const ACL: &str = "root.a.acl_application_max_priority=[user=ann,bob group=ops max_priority=3 default_priority=1] \
        [USER=ann MAX_PRIORITY=9][group=dev max_priority=5]";
    const DENIED: Option<&str> = Some("PRIORITY_ACCESS_DENIED");

    for (properties, user, group, priority, expected) in [
        (ACL, "bob", "", 3, None),
        (ACL, "bob", "", 4, DENIED),
        (ACL, "ann", "", 9, None),
        (ACL, "ann", "", 10, DENIED),
        (ACL, "cy", "ops", 3, None),
        (ACL, "cy", "", -1, DENIED),
        (ACL, "cy", "dev", 0, DENIED),
        (ACL, "dev", "", 5, None),
        (&format!("{ACL};yarn.acl.enable=false"), "cy", "", 100, None),
        (
            &format!("{ACL};schedgate.root.max-priority=4"),
            "ann",
            "",
            5,
            Some("PRIORITY_ABOVE_MAXIMUM"),
        ),
        (
            "root.a.acl_application_max_priority=[user=* max_priority=2]",
            "cy",
            "",
            2,
            None,
        ),
        (
            "root.a.acl_application_max_priority=*",
            "cy",
            "",
            i32::MAX,
            None,
        ),
        (
            "root.acl_application_max_priority=[user=ann max_priority=2]",
            "cy",
            "",
            5,
            None,
        ),
    ] {
        let config = load_config(&format!("{TWO_LEAVES};{properties}")).unwrap();
        let leaf = config.get_queue("root.a").unwrap();
        let violation = leaf.find_priority_violation("priority", priority, user, &[group.into()]);

        let reason = violation
            .as_ref()
            .map(|violation| violation.reason.as_str());
        assert_eq!(
            reason, expected,
            "{user} in {group:?} at {priority}: {properties}"
        );
    }
}

#[test]
fn changes_list_gateway_properties() {
    let total = "memory=8g,vcores=8";
    let before = build_capacities(TWO_LEAVES, total);
    let after = build_capacities(
        &format!(
            "{TWO_LEAVES};schedgate.root.mode=observe;schedgate.root.a.preemptible=true;\
             schedgate.root.a.strict-user-limit=true;schedgate.root.b.max-priority=3;\
             schedgate.root.b.application-size-tez=memory=2g,vcores=1"
        ),
        total,
    );

    let changes = EffectiveCapacities::list_changes(&before, &after);
    let actual: Vec<_> = changes
        .iter()
        .map(|change| format!("{} {} {}", change.queue, change.field, change.after))
        .collect();
    let expected = [
        "root mode observe",
        "root.a preemptible true",
        "root.a strict_user_limit true",
        "root.b max_priority 3",
        "root.b application-size-tez [memory=2048,vcores=1]",
    ];
    assert_eq!(actual, expected);
}
