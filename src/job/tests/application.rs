//! The validation and the total request of an application that a Hadoop client submitted.

use serde_json::{Value, json};

use super::fixture::{LimitsFixture, build_definition, build_source, build_stage};
use crate::{job::JobSource, resources::Resources};

/// The master has 1 GiB and 1 vcore.
fn build_application(launch: Value) -> JobSource {
    JobSource::HadoopRpc(build_definition(json!({"hadoop_rpc": launch})))
}

#[test]
fn total_request_is_the_largest_of_master_declared_size_and_default() {
    for (tags, default_size, expected) in [
        (json!([]), None, "memory=1g, vcores=1"),
        (
            json!(["schedgate.size:memory=512"]),
            None,
            "memory=1g, vcores=1",
        ),
        (
            json!(["schedgate.size:memory=64g+vcores=16+gpu=2"]),
            None,
            "memory=64g, vcores=16, gpu=2",
        ),
        (
            json!(["schedgate.size:memory=4g", "schedgate.size:vcores=3"]),
            None,
            "memory=4g, vcores=3",
        ),
        (json!(["etl"]), Some("memory=8g"), "memory=8g, vcores=1"),
        (
            json!(["schedgate.size:memory=4g+vcores=9"]),
            Some("memory=8g, vcores=2"),
            "memory=8g, vcores=9",
        ),
    ] {
        let fixture = LimitsFixture {
            default_application_size: default_size.map(|size: &str| size.parse().unwrap()),
            ..LimitsFixture::default()
        };
        let validated = fixture.validate_job(build_application(json!({"tags": tags})));

        assert_eq!(validated.violations, [], "{tags}");
        let requirements = validated.requirements;
        assert_eq!(
            requirements.total_request,
            expected.parse().unwrap(),
            "{tags}"
        );
        // A larger last container would exempt more of the request from the user limit.
        assert_eq!(
            requirements.last_container,
            Resources::new(1024, 1),
            "{tags}"
        );
    }
}

#[test]
fn size_beyond_the_master_is_counted_in_the_applications_partition() {
    let mut master = build_stage(1, "memory=1g,vcores=1");
    master["partition"] = "masters".into();
    let definition = build_definition(json!({
        "partition": "workers",
        "stages": [master],
        "hadoop_rpc": {"tags": ["schedgate.size:memory=4g+vcores=4"]},
    }));

    let validated = LimitsFixture::default().validate_job(JobSource::HadoopRpc(definition));
    let requirements = validated.requirements;
    let requests: Vec<_> = requirements
        .iter_partition_requests()
        .map(|request| (request.partition, request.total_request.memory_mb))
        .collect();
    assert_eq!(requests, [("masters", 1024), ("workers", 3072)]);
    assert_eq!(requirements.partition, "workers");
}

#[test]
fn invalid_tags_and_types_are_violations() {
    let ten_tags: Vec<_> = (0..10).map(|index| format!("tag{index}")).collect();

    for (launch, expected) in [
        (json!({"tags": ten_tags}), "job.hadoop_rpc.tags TOO_MANY"),
        (
            json!({"tags": ["x".repeat(101)]}),
            "job.hadoop_rpc.tags[0] TOO_LONG",
        ),
        (
            json!({"tags": ["schedgate-1mkz3x0a40000"]}),
            "job.hadoop_rpc.tags[0] TAG_INVALID",
        ),
        (
            json!({"tags": ["a,schedgate"]}),
            "job.hadoop_rpc.tags[0] TAG_INVALID",
        ),
        (
            json!({"tags": ["schedgate.size=memory=4g"]}),
            "job.hadoop_rpc.tags[0] TAG_INVALID",
        ),
        (
            json!({"tags": ["schedgate.size:4g"]}),
            "job.hadoop_rpc.tags[0] RESOURCES_INVALID",
        ),
        (
            json!({"tags": ["schedgate.size:tpu=1"]}),
            "job.hadoop_rpc.tags[0] RESOURCES_INVALID",
        ),
        (
            json!({"tags": ["schedgate.size:memory=9000000000000"]}),
            "job.stages JOB_TOO_LARGE",
        ),
        (
            json!({"application_type": "schedgate-spent"}),
            "job.hadoop_rpc.application_type NAME_INVALID",
        ),
    ] {
        let violations =
            LimitsFixture::default().list_violations(build_application(launch.clone()));
        assert_eq!(violations, [expected], "{launch}");
    }
}

#[test]
fn definition_from_the_api_cannot_have_the_launch() {
    let source = build_source(json!({"hadoop_rpc": {"kerberos_authenticated": true}}));
    let violations = LimitsFixture::default().list_violations(source);
    assert_eq!(violations, ["job.hadoop_rpc LAUNCH_INVALID"]);
}
