//! `spark-submit --master yarn`, with a fake Spark. `interop/test_spark.py` tests the real one.

use std::fs;

use schedgate::pb::{self, stage::Size};

use super::fixture::{
    StageSize, build_shell_command, capture_submitted_job, install_fake_spark, run_shell,
    start_gateway_with_spark,
};
use crate::{
    cli::*,
    fakes::resource_manager::{FakeResourceManager, HaState},
    harness::calls,
};

/// Starts a gateway with the active YARN cluster `east`.
async fn start_yarn_gateway_with_spark() -> (FakeResourceManager, TestGateway) {
    let resource_manager = FakeResourceManager::start(&[HaState::Active]).await;
    // With this `heartbeat_interval`, the cluster remains schedulable while its ResourceManager is down.
    let directory = GatewayDirectory::new(&format!(
        "heartbeat_interval = '1h'\n\
         [[clusters]]\nid = 'east'\nkind = 'yarn'\nurls = {:?}\npoll_interval = '40ms'\n\
         environment = {{ HADOOP_CONF_DIR = 'east' }}",
        resource_manager.urls
    ));
    install_fake_spark(&directory, "", "spark.master yarn");

    let gateway = directory.start().await;
    calls::wait_for_cluster_state(&gateway, "east", pb::ClusterState::Active).await;
    (resource_manager, gateway)
}

/// Runs `spark-submit` with `arguments` inside the command of a job of `user`.
fn run_nested_spark(gateway: &TestGateway, user: &str, arguments: &str) -> CommandOutput {
    let command_line = format!(
        "\"$SCHEDGATE\" run -u {user} -r memory=1g,vcores=1 -- sh -c 'spark-submit {arguments}'"
    );
    run_shell(gateway, &command_line)
}

#[tokio::test]
async fn job_stages_equal_containers_that_spark_requests() {
    let gateway = start_gateway_with_spark(
        "SPARK_EXECUTOR_CORES=2\nSPARK_SUBMIT_OPTS=-Dspark.driver.cores=3",
        "spark.master yarn\nspark.executor.memory  2g \n",
    )
    .await;
    let custom_properties = "spark.master=yarn\nspark.executor.instances: 5";
    fs::write(gateway.get_path("custom.conf"), custom_properties).unwrap();

    for (arguments, expected_master, expected_executors) in [
        (
            "a.jar --executor-memory 9g",
            StageSize::new(1, 896, 1.0),
            StageSize::new(2, 2432, 2.0),
        ),
        (
            "--deploy-mode cluster --driver-memory=10G a.jar",
            StageSize::new(1, 11264, 3.0),
            StageSize::new(2, 2432, 2.0),
        ),
        (
            "--executor-memory 5g -c spark.executor.memory=1g --num-executors 1 --num-executors 7 a.jar",
            StageSize::new(1, 896, 1.0),
            StageSize::new(7, 5632, 2.0),
        ),
        (
            "--conf spark.executor.memoryOverhead=100 --conf spark.yarn.am.memory=1gb --executor-cores 4 a.jar",
            StageSize::new(1, 1408, 1.0),
            StageSize::new(2, 2148, 4.0),
        ),
        (
            "-c spark.executor.memoryOverheadFactor=0.5 -c spark.executor.pyspark.memory=1g a.jar",
            StageSize::new(1, 896, 1.0),
            StageSize::new(2, 3072, 2.0),
        ),
        (
            "-c spark.executor.pyspark.memory=1g -c spark.memory.offHeap.enabled=true -c spark.memory.offHeap.size=1048576 a.py",
            StageSize::new(1, 896, 1.0),
            StageSize::new(2, 3457, 2.0),
        ),
        (
            "-c spark.dynamicAllocation.enabled=true -c spark.dynamicAllocation.maxExecutors=3 --num-executors 1 a.jar",
            StageSize::new(1, 896, 1.0),
            StageSize::new(3, 2432, 2.0),
        ),
        (
            "--properties-file custom.conf a.jar",
            StageSize::new(1, 896, 1.0),
            StageSize::new(5, 1408, 2.0),
        ),
        (
            "--properties-file custom.conf --load-spark-defaults a.jar",
            StageSize::new(1, 896, 1.0),
            StageSize::new(5, 2432, 2.0),
        ),
    ] {
        let job = capture_submitted_job(&gateway, &format!("spark-submit {arguments}")).await;

        let stages = job.definition.unwrap().stages;
        let sizes: Vec<_> = stages.iter().map(StageSize::from_stage).collect();
        assert_eq!(sizes, [expected_master, expected_executors], "{arguments}");
    }
}

#[tokio::test]
async fn streaming_and_vendor_properties_determine_stages() {
    const STREAMING: &str = "-c spark.streaming.dynamicAllocation.enabled=true \
                             -c spark.streaming.dynamicAllocation.maxExecutors=12";
    const UNMANAGED: &str = "-c spark.yarn.unmanagedAM.enabled=true";
    let gateway = start_gateway_with_spark("", "spark.master yarn").await;

    // Each expected stage has its instance count and its memory.
    for (arguments, expected) in [
        (STREAMING.to_owned(), vec![(1, 896), (12, 1408)]),
        (
            format!("{STREAMING} --num-executors 20"),
            vec![(1, 896), (20, 1408)],
        ),
        (UNMANAGED.to_owned(), vec![(2, 1408)]),
        (
            format!("{UNMANAGED} --deploy-mode cluster"),
            vec![(1, 1408), (2, 1408)],
        ),
        (
            "-c spark.yarn.executor.memoryOverheadFactor=0.1875 --executor-memory 8g".to_owned(),
            vec![(1, 896), (2, 9728)],
        ),
        (
            "-c spark.yarn.isPython=true -c spark.executor.pyspark.memory=100".to_owned(),
            vec![(1, 896), (2, 1508)],
        ),
    ] {
        let job = capture_submitted_job(&gateway, &format!("spark-submit {arguments} a.jar")).await;

        let stages = job.definition.unwrap().stages;
        let sizes = stages.iter().map(StageSize::from_stage);
        let actual: Vec<_> = sizes
            .map(|size| (size.instance_count, size.memory_mb))
            .collect();
        assert_eq!(actual, expected, "{arguments}");
    }
}

#[tokio::test]
async fn master_and_executors_have_their_own_partitions() {
    const MASTER: &str = "-c spark.yarn.am.nodeLabelExpression";
    const EXECUTOR: &str = "-c spark.yarn.executor.nodeLabelExpression";
    let gateway = start_gateway_with_spark("", "spark.master yarn").await;

    for (arguments, expected) in [
        (format!("{MASTER}=core {EXECUTOR}=task"), ["core", "task"]),
        (format!("{EXECUTOR}=task"), ["", "task"]),
        (
            format!("{MASTER}=core {EXECUTOR}="),
            ["core", "<DEFAULT_PARTITION>"],
        ),
    ] {
        let job = capture_submitted_job(&gateway, &format!("spark-submit {arguments} a.jar")).await;

        let definition = job.definition.unwrap();
        let partitions: Vec<_> = definition
            .stages
            .iter()
            .map(|stage| &stage.partition)
            .collect();
        assert_eq!(partitions, expected, "{arguments}");
        assert_eq!(definition.partition, "");
    }
}

#[tokio::test]
async fn comments_in_properties_file_are_not_unescaped() {
    let defaults = "# C:\\users\\\nspark.master yarn\r  ! \\u\r\nspark.app.name a\\\n  #b";
    let gateway = start_gateway_with_spark("", defaults).await;

    let job = capture_submitted_job(&gateway, "spark-submit a.jar").await;

    assert_eq!(job.definition.unwrap().name, "a#b");
}

#[tokio::test]
async fn rejection_names_spark_properties_and_gateway_setting() {
    let (_resource_manager, gateway) = start_yarn_gateway_with_spark().await;

    for (arguments, expected_properties, expected_setting) in [
        (
            "-c spark.dynamicAllocation.enabled=true -c spark.dynamicAllocation.maxExecutors=5000",
            "spark.dynamicAllocation.maxExecutors=5000: ",
            "job_limits.max_instances",
        ),
        (
            "--executor-memory 27g -c spark.executor.memoryOverhead=1g",
            "spark.executor.memory=27g, spark.executor.memoryOverhead=1g: ",
            "job_limits.max_memory_mb",
        ),
        (
            "--deploy-mode cluster --driver-cores 9",
            "spark.driver.cores=9: ",
            "job_limits.max_vcores",
        ),
        (
            "--num-executors 1500",
            "spark.executor.instances=1500, spark.executor.memory (unset)",
            "",
        ),
        ("--queue missing", "spark.yarn.queue=missing: ", ""),
    ] {
        let output = run_shell(&gateway, &format!("spark-submit {arguments} a.jar"));

        assert!(output.stderr.contains(expected_setting), "{output:?}");
        assert!(!output.stderr.contains("job.stages"), "{output:?}");
        output.assert_failure(1, expected_properties);
    }
}

#[tokio::test]
async fn gpus_are_requested_unless_no_yarn_cluster_reports_them() {
    let (_resource_manager, gateway) = start_yarn_gateway_with_spark().await;
    let command_line =
        "spark-submit --num-executors 1 -c spark.executor.resource.gpu.amount=2 a.jar";
    let get_custom_resources = |job: pb::Job| match job.definition.unwrap().stages.remove(1).size {
        Some(Size::Resources(resources)) => Vec::from_iter(resources.custom),
        other => panic!("expected resources, but the size is {other:?}"),
    };

    let job = capture_submitted_job(&gateway, command_line).await;
    assert_eq!(get_custom_resources(job), [("yarn.io/gpu".to_owned(), 2)]);

    let run = RunningCommand::start(build_shell_command(&gateway, command_line));
    run.wait_for_output("no YARN cluster reports the resource")
        .await;
    let job_id = run.wait_for_output("schedgate: job ").await;
    assert_eq!(get_custom_resources(gateway.get_job(&job_id).await), []);
}

#[tokio::test]
async fn invalid_resources_or_placement_fail_before_submission() {
    let gateway = start_gateway_with_spark("", "spark.master yarn").await;

    for (arguments, expected_status, expected_error) in [
        (
            "-- spark-submit -c spark.dynamicAllocation.enabled=true a.py",
            1,
            "maxExecutors",
        ),
        (
            "-- spark-submit -c spark.streaming.dynamicAllocation.enabled=true a.py",
            1,
            "spark.streaming.dynamicAllocation.maxExecutors",
        ),
        (
            "-- spark-submit --executor-memory 1.5g a.py",
            1,
            "spark.executor.memory",
        ),
        (
            "-- spark-submit --executor-memory 9999999999999999p a.py",
            1,
            "spark.executor.memory",
        ),
        (
            "-- spark-submit --properties-file missing a.py",
            1,
            "cannot read missing",
        ),
        (
            "-- spark-submit -c spark.hadoop.yarn.resourcemanager.address=rm:8032 a.py",
            2,
            "would override",
        ),
        (
            "-q etl -- spark-submit --queue root.adhoc a.py",
            2,
            "set twice",
        ),
        ("-- spark-submit --master local a.py", 2, "--resources"),
    ] {
        let output = run_shell(&gateway, &format!("\"$SCHEDGATE\" run {arguments}"));
        output.assert_failure(expected_status, expected_error);
    }

    assert_eq!(run_cli(&gateway, "jobs").expect_success(), "");
}

#[tokio::test]
async fn link_bypasses_gateway_when_no_yarn_application_starts() {
    let gateway = start_gateway_with_spark("", "").await;

    for arguments in [
        "--version",
        "--master local[2] a.py",
        "a.py --master yarn",
        "--master yarn --kill id",
        "--master",
    ] {
        let output = run_shell(&gateway, &format!("spark-submit {arguments}"));

        let expected_line = format!("arguments: {arguments}\n");
        assert!(output.stdout.starts_with(&expected_line), "{output:?}");
    }

    assert_eq!(run_cli(&gateway, "jobs").expect_success(), "");
}

#[tokio::test]
async fn nested_link_joins_enclosing_job_and_overrides_spark_configuration() {
    let env_script = "HADOOP_CONF_DIR=west\nYARN_CONF_DIR=west\nSITE=preserved";
    let defaults = "spark.master yarn\nspark.yarn.tags site\n\
        spark.hadoop.yarn.resourcemanager.hostname west\nspark.x caf\u{e9}";
    let gateway = start_gateway_with_spark(env_script, defaults).await;

    let stdout =
        run_nested_spark(&gateway, "ana", "--queue default a.py --queue own").expect_success();

    let jobs = run_cli(&gateway, "jobs -o json").expect_json()["jobs"].take();
    assert_eq!(jobs.as_array().unwrap().len(), 1);

    let job_id = jobs[0]["id"].as_str().unwrap();
    let expected_arguments = format!(
        "arguments: --queue default --queue root.default --conf spark.yarn.tags=site,schedgate-{job_id} \
         --conf spark.yarn.maxAppAttempts=1 a.py --queue own"
    );
    let lines: Vec<_> = stdout.lines().collect();
    assert_eq!(lines[0], expected_arguments);
    assert_eq!(lines[1], "hadoop: east east ana; site: preserved");
    assert_eq!(
        lines[2],
        "files: hive-site.xml spark-defaults.conf spark-env.sh"
    );

    assert!(stdout.contains("spark.x=caf\u{e9}"), "{stdout}");
    assert!(!stdout.contains("resourcemanager"), "{stdout}");
}

#[tokio::test]
async fn nested_link_rejects_different_queue() {
    let gateway = start_gateway_with_spark("", "spark.master yarn\nspark.yarn.queue site").await;

    for arguments in ["--queue other a.py", "-c spark.yarn.queue=other a.py"] {
        let output = run_nested_spark(&gateway, "ana", arguments);
        output.assert_failure(
            2,
            "the queue other, but the enclosing job runs in root.default",
        );
    }

    for arguments in ["a.py", "--queue root.default a.py"] {
        let output = run_nested_spark(&gateway, "ana", arguments);
        output.assert_stdout_contains(&["--queue root.default --conf"]);
    }
}

#[tokio::test]
async fn nested_link_rejects_different_user() {
    let gateway = start_gateway_with_spark("", "spark.master yarn").await;

    for arguments in ["--principal etl@CORP a.py", "--proxy-user etl a.py"] {
        let output = run_nested_spark(&gateway, "ana", arguments);
        output.assert_failure(2, "run as etl, but the enclosing job belongs to ana");
    }

    let output = run_nested_spark(&gateway, "ana", "--principal ana@CORP a.py");
    output.assert_stdout_contains(&["hadoop: east east ana"]);
}

#[tokio::test]
async fn retry_may_change_spark_options_but_not_application() {
    let spark_gateway = start_gateway_with_spark("", "spark.master yarn").await;
    // With no clusters, any job is accepted as pending.
    let empty_gateway = TestGateway::start("").await;
    let build_attempt = |command_line: &str| {
        let mut command = build_shell_command(&spark_gateway, command_line);
        command
            .env("SCHEDGATE_SERVER", &empty_gateway.address)
            .env("SCHEDGATE_REQUEST_ID", "day1");
        command
    };

    let first_attempt =
        RunningCommand::start(build_attempt("spark-submit --keytab one a.jar monday"));
    let job_id = first_attempt.wait_for_output("job ").await;
    drop(first_attempt);

    let retry_command =
        build_attempt("$SCHEDGATE run -- spark/bin/spark-submit --keytab two a.jar monday");
    let retry = RunningCommand::start(retry_command);
    retry
        .wait_for_output(&format!("job {job_id} is queued"))
        .await;

    let mut different_command = build_attempt("spark-submit --keytab one a.jar tuesday");
    CommandOutput::from_command(&mut different_command).assert_failure(1, "a different request");
}

#[tokio::test]
async fn job_user_is_user_that_spark_runs_as() {
    let gateway = start_gateway_with_spark("HADOOP_USER_NAME=airflow", "spark.master yarn").await;

    for (command, expected_user) in [
        ("spark-submit", "airflow"),
        (
            "spark-submit --principal etl/host@CORP --keytab etl.keytab",
            "etl",
        ),
        ("spark-submit -c spark.kerberos.principal=etl@CORP", "etl"),
        ("spark-submit -c spark.yarn.principal=etl@CORP", "etl"),
        ("spark-submit --proxy-user bob", "bob"),
        ("env HADOOP_PROXY_USER=bob spark-submit", "bob"),
    ] {
        let job = capture_submitted_job(&gateway, &format!("{command} a.py")).await;
        assert_eq!(job.user, expected_user, "{command}");
    }
}

#[tokio::test]
async fn user_name_that_hadoop_would_truncate_is_rejected_before_spark_starts() {
    let mut gateway = start_gateway_with_spark("", "spark.master yarn").await;

    let output = run_nested_spark(&gateway, "hdfs@partner", "a.py");
    assert_eq!(output.stdout, "");
    output.assert_failure(1, "auth.strip_domains");

    gateway.kill();
    let fallback_command =
        "\"$SCHEDGATE\" --timeout 100ms run --if-unavailable east -- spark-submit";
    for (variables, options) in [
        ("HADOOP_USER_NAME=hdfs@partner", ""),
        ("HADOOP_USER_NAME=hdfs/host", "--proxy-user ana"),
        ("HADOOP_PROXY_USER=hdfs@partner", ""),
        ("", "--proxy-user hdfs@partner"),
    ] {
        let command_line = format!("env {variables} {fallback_command} {options} a.py");
        let output = run_shell(&gateway, &command_line);

        assert_eq!(output.stdout, "", "{command_line}");
        output.assert_failure(1, "auth.strip_domains");
    }
}

#[tokio::test]
async fn job_lost_before_any_application_is_observed_fails_although_spark_exits_with_0() {
    let (resource_manager, gateway) = start_yarn_gateway_with_spark().await;
    resource_manager.with_state(|state| state.restart(&[HaState::Down]));

    let command_line = "env SCHEDGATE_REQUEST_ID=day1 spark-submit --num-executors 1 a.py";
    let run = RunningCommand::start(build_shell_command(&gateway, command_line));
    let job_id = run.wait_for_output("schedgate: job ").await;
    run.wait_for_output("waiting for the ResourceManager of east")
        .await;

    calls::declare_lost(&gateway, &job_id).await;

    let expected_error = "was lost before its application was observed";
    let finished = run.wait_for_exit().await;
    let transcript = finished.transcript;
    assert_eq!(gateway.get_job(&job_id).await.exit_code, Some(0));
    assert_eq!(finished.status, Some(1), "{transcript}");
    assert!(transcript.contains(expected_error), "{transcript}");

    let retry_output = run_shell(&gateway, command_line);
    retry_output.assert_failure(1, expected_error);
}

#[tokio::test]
async fn default_job_name_is_only_the_application_file_name() {
    let gateway = start_gateway_with_spark("", "spark.master yarn").await;
    for (arguments, expected) in [
        ("'https://blob.example/c/app.py?sig=a/secret'", "app.py"),
        ("'https://blob.example/c/app.jar#secret'", "app.jar"),
        ("'app.py --key a/secret'", "job"),
        ("--name 'Daily report' app.py", "Daily report"),
    ] {
        let job = capture_submitted_job(&gateway, &format!("spark-submit {arguments}")).await;
        assert_eq!(job.definition.unwrap().name, expected, "{arguments}");
    }
}
