//! Warnings for configurations that load, and errors for those that do not.

use super::support::{
    DOMINANT_CALCULATOR, TWO_LEAVES, build_capacities, build_file, collect_paths, collect_reasons,
    load_config,
};
use crate::{
    pb::Severity,
    queues::{CAPACITY_SCHEDULER_PREFIX, QueueConfig},
};

/// Asserts that appending `property` to `base` produces exactly one warning, on the line of `property`.
#[track_caller]
fn assert_single_warning(base: &str, property: &str, expected_reason: &str, expected_text: &str) {
    let config = load_config(&format!("{base};{property}")).unwrap();
    let [diagnostic] = config.diagnostics() else {
        panic!("{property}: {:?}", config.diagnostics())
    };
    let expected_line = base.split(';').count() as i32 + 1;

    assert_eq!(diagnostic.severity(), Severity::Warning, "{property}");
    assert_eq!(diagnostic.reason, expected_reason, "{property}");
    assert_eq!(diagnostic.line, expected_line, "{property}");
    assert!(diagnostic.message.contains(expected_text), "{diagnostic}");
}

#[test]
fn valid_properties_produce_no_diagnostic() {
    let properties = "node-locality-delay=40;maximum-am-resource-percent=0.1;queue-mappings=;\
        user.ann.max-parallel-apps=2;root.a.acl_submit_applications=*;root.a.maximum-application-lifetime=-1;\
        root.b.user-settings.first.last.weight=1;root.b.auto-queue-creation-v2.enabled=true;\
        root.b.auto-queue-creation-v2.leaf-template.capacity=2w;\
        root.b.*.auto-queue-creation-v2.template.maximum-capacity=50;root.b.later.capacity=3w;\
        root.retired.state=STOPPED";

    let config = load_config(&format!("{TWO_LEAVES};{properties}")).unwrap();
    assert_eq!(config.diagnostics(), []);
}

#[test]
fn unknown_key_warning_suggests_similar_key() {
    for (property, expected_suggestion) in [
        (
            "root.a.minmum-user-limit-percent=10",
            "root.a.minimum-user-limit-percent",
        ),
        ("root.a.acl_submit_jobs=*", "root.a.acl_submit_applications"),
        (
            "root.a.user-settings.ann.wieght=1",
            "root.a.user-settings.ann.weight",
        ),
        ("a.user-limit-factor=2", "capacity.root.a.user-limit-factor"),
        ("maximum-aplications=5", "capacity.maximum-applications"),
        (
            "yarn.sheduler.capacity.root.a.state=STOPPED",
            "yarn.scheduler.capacity.root.a.state",
        ),
        (
            "yarn.scheduler.maximum-allocation-cores=8",
            "maximum-allocation-vcores",
        ),
    ] {
        assert_single_warning(TWO_LEAVES, property, "UNKNOWN_KEY", expected_suggestion);
    }
}

#[test]
fn ignored_property_produces_one_warning() {
    for (property, expected_text) in [
        ("root.user-limit-factor=2", "do not inherit"),
        (
            "root.a.maximum-capacity=[memory=1Gi]",
            "a resource list is ignored",
        ),
        ("mapping-rule-json={}", "mapping-rule-format is json"),
        ("root.a.reservable=yes", "neither true nor false"),
        (
            "root.auto-queue-creation-v2.enabled=true",
            "do not use weights",
        ),
    ] {
        assert_single_warning(TWO_LEAVES, property, "IGNORED_KEY", expected_text);
    }
}

#[test]
fn suspicious_value_produces_one_warning() {
    for (property, expected_reason, expected_text) in [
        (
            "root.A.capacity=10",
            "UNKNOWN_QUEUE",
            "did you mean root.a?",
        ),
        (
            "root.a.capacity=40.0",
            "DUPLICATE_KEY",
            "\"40\" at queues.txt:2",
        ),
        (
            "root.a.acl_submit_applications=ann",
            "ACL_WITHOUT_EFFECT",
            "of root is unset",
        ),
        (
            "root.a.acl_administer_queue=ann, bob",
            "ACL_SPACE",
            "are groups",
        ),
        (
            "root.a.minimum-user-limit-percent=0.01",
            "NO_APPLICATIONS",
            "4000 applications, and 0 for each",
        ),
        (
            "root.b.maximum-capacity=50",
            "CAPACITY_ABOVE_MAXIMUM",
            "guaranteed 60%",
        ),
        (
            "maximum-am-resource-percent=10",
            "AM_PERCENT_ABOVE_ONE",
            "10% is 0.1",
        ),
        (
            "root.a.maximum-allocation=memory-mb=512",
            "NO_CONTAINER_FITS",
            "vcores",
        ),
        (
            "root.ordering-policy=fifo",
            "HADOOP_REFUSES",
            "only to leaf queues",
        ),
        ("root.capacity=10001w", "HADOOP_REFUSES", "from 0 to 10000"),
    ] {
        assert_single_warning(TWO_LEAVES, property, expected_reason, expected_text);
    }
}

#[test]
fn resource_list_that_hadoop_parses_differently_produces_one_warning() {
    let base = "root.queues=a,b;root.b.capacity=[memory=1Gi,vcores=1]";
    for (list, expected_reason, expected_text) in [
        (
            "memory=4G,vcores=1",
            "HADOOP_READS_OTHERWISE",
            "as 4096, but Hadoop as 3814",
        ),
        (
            "memory=4g,vcores=1",
            "HADOOP_READS_OTHERWISE",
            "does not support the unit",
        ),
        ("", "HADOOP_REFUSES", "the resource list is empty"),
        (
            "memory=4Gi,vcores=1,gpu=1",
            "UNDECLARED_RESOURCE",
            "yarn.resource-types",
        ),
    ] {
        assert_single_warning(
            base,
            &format!("root.a.capacity=[{list}]"),
            expected_reason,
            expected_text,
        );
    }
}

#[test]
fn load_error_lists_every_diagnostic_with_location_key_and_value() {
    let properties = "root.queues=a,b;root.a.capacity=50%;root.b.capacity=50;root.b.state=PAUSED;root.b.stat=x;\
        root.b.user-settings.ann.weight=2;queue-mappings=u:ann:c;root.a.priority=high";

    let diagnostics = load_config(properties).unwrap_err();
    assert_eq!(
        collect_reasons(&diagnostics),
        [
            "BAD_CAPACITY",
            "BAD_STATE",
            "BAD_USER_WEIGHT",
            "BAD_MAPPING_RULE",
            "BAD_NUMBER",
            "UNKNOWN_KEY"
        ]
    );

    let first_line = diagnostics[0].to_string();
    let expected_prefix = format!(
        "queues.txt:2: error: {CAPACITY_SCHEDULER_PREFIX}root.a.capacity = \"50%\": the value must be a percentage"
    );
    assert!(first_line.starts_with(&expected_prefix), "{first_line}");
}

#[test]
fn invalid_property_produces_expected_reason() {
    for (properties, expected_reason) in [
        ("root.a.user-limit-factor=NaN", "BAD_NUMBER"),
        ("maximum-applications=3000000000", "BAD_NUMBER"),
        ("root.a.maximum-capacity=2w", "BAD_CAPACITY"),
        ("root.a.ordering-policy=fastest", "BAD_VALUE"),
        (
            "resource-calculator=DominantResourceCalculator",
            "BAD_VALUE",
        ),
        (
            "yarn.resource-types=yarn.io/gpu",
            "NEEDS_DOMINANT_CALCULATOR",
        ),
        (
            &format!("{DOMINANT_CALCULATOR};yarn.resource-types=two words"),
            "BAD_RESOURCE",
        ),
        (
            &format!(
                "{DOMINANT_CALCULATOR};yarn.resource-types=ssd;yarn.resource-types.ssd.units=GB"
            ),
            "BAD_RESOURCE",
        ),
        ("yarn.scheduler.minimum-allocation-mb=0", "BAD_ALLOCATION"),
        (
            "yarn.scheduler.maximum-allocation-mb=8192;root.a.maximum-allocation-mb=8193",
            "BAD_ALLOCATION",
        ),
        ("root.a.queues=x;root.a.x.capacity=99", "CAPACITY_SUM"),
        ("root.a.queues=x,x;root.a.x.capacity=100", "DUPLICATE_QUEUE"),
        (
            "root.a.queues=x.y,x;root.a.x.capacity=50;root.a.x.y.capacity=50",
            "BAD_VALUE",
        ),
        (
            "root.a.queues=x.y;root.a.x.y.capacity=1w;root.a.auto-queue-creation-v2.enabled=true",
            "BAD_VALUE",
        ),
        (
            "root.a.state=${yarn.scheduler.capacity.root.a.state}",
            "VARIABLE_CYCLE",
        ),
    ] {
        let diagnostics = load_config(&format!("{TWO_LEAVES};{properties}")).unwrap_err();
        assert_eq!(
            collect_reasons(&diagnostics),
            [expected_reason],
            "{properties}"
        );
    }
}

/// The expected results are those of Hadoop 3.4.2.
#[test]
fn absolute_entry_in_vector_with_weight_must_fit_maximum() {
    let tree = "legacy-queue-mode.enabled=false;root.queues=a;root.a.queues=b;root.a.capacity=[memory=4096,vcores=2]";
    for maximum_key in ["root.a.maximum-capacity", "root.a.b.maximum-capacity"] {
        let load_with_vector = |vector| {
            load_config(&format!(
                "{tree};{maximum_key}=[memory=4096,vcores=2];root.a.b.capacity=[{vector}]"
            ))
        };

        let diagnostics = load_with_vector("memory=8192,vcores=1w").unwrap_err();
        assert_eq!(collect_reasons(&diagnostics), ["CAPACITY_ABOVE_MAXIMUM"]);
        assert!(load_with_vector("memory=4096,vcores=1w").is_ok());
        assert!(load_with_vector("memory=8192,vcores=50%").is_ok());
    }
}

#[test]
fn name_with_dot_produces_one_queue_and_warning() {
    let config = load_config("root.queues=prod.etl;root.prod.etl.capacity=100").unwrap();

    assert_eq!(collect_reasons(config.diagnostics()), ["DOT_IN_NAME"]);
    assert_eq!(collect_paths(&config), ["root", "root.prod.etl"]);
}

#[test]
fn zero_application_limit_is_reported_once_totals_are_known() {
    let capacities = build_capacities(
        "root.queues=a;root.a.capacity=[memory=1,vcores=1]",
        "memory=1Ti,vcores=100",
    );

    assert_eq!(capacities.config().diagnostics(), []);
    assert_eq!(
        collect_reasons(&capacities.collect_diagnostics()),
        ["NO_APPLICATIONS"]
    );
}

#[test]
fn site_with_another_scheduler_produces_one_warning() {
    let key = "yarn.resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler";
    for (class_name, expected_text) in [
        ("fair.FairScheduler", "yarn fs2cs"),
        ("fifo.FifoScheduler", "ignores capacity-scheduler.xml"),
    ] {
        assert_single_warning(
            TWO_LEAVES,
            &format!("{key}.{class_name}"),
            "OTHER_SCHEDULER",
            expected_text,
        );
    }

    let config = load_config(&format!("{TWO_LEAVES};{key}.capacity.CapacityScheduler")).unwrap();
    assert_eq!(config.diagnostics(), []);
}

#[test]
fn allocation_file_error_names_the_converter() {
    let file = build_file(
        "fair-scheduler.xml",
        "<allocations><queue name=\"a\"/></allocations>",
    );
    let diagnostics = QueueConfig::load(&[file]).unwrap_err();
    assert!(
        diagnostics[0].message.contains("yarn fs2cs"),
        "{diagnostics:?}"
    );
}

#[test]
fn allocation_above_default_maximum_of_hadoop_produces_one_warning() {
    let raised_maximums =
        "yarn.scheduler.maximum-allocation-mb=9000;yarn.scheduler.maximum-allocation-vcores=5";
    for (property, expected_text) in [
        ("root.a.maximum-allocation-mb=8193", "allocation, 8192"),
        ("root.maximum-allocation-vcores=5", "allocation, 4"),
        (
            "root.a.maximum-allocation=memory-mb=8192,vcores=5",
            "allocation, 4",
        ),
        (
            "yarn.scheduler.minimum-allocation-mb=9000",
            "allocation, 8192",
        ),
    ] {
        assert_single_warning(TWO_LEAVES, property, "HADOOP_REFUSES", expected_text);

        let config = load_config(&format!("{TWO_LEAVES};{raised_maximums};{property}")).unwrap();
        assert_eq!(config.diagnostics(), [], "{property}");
    }
}

#[test]
fn weight_in_legacy_resource_list_produces_one_warning() {
    let base = "root.queues=a,b;root.b.capacity=[memory=1Gi,vcores=1]";
    assert_single_warning(
        base,
        "root.a.capacity=[memory=8192,vcores=1w]",
        "IGNORED_KEY",
        "counts as 0",
    );
}

#[test]
fn stored_weighted_list_with_percentage_sibling_loads() {
    let files = crate::test_support::build_queue_files(&[
        ("root.queues", "a,b"),
        ("root.a.capacity", "100"),
        ("root.b.capacity", "[memory=8192,vcores=1w]"),
    ]);

    assert!(QueueConfig::load(&files).is_err());
    let config = QueueConfig::load_stored(crate::queues::ConfigSource::from_files(&files)).unwrap();
    assert!(config.get_queue("root.b").is_some());
}
