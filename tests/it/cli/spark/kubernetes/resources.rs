//! The stages of a job equal the pods that Spark creates.

use schedgate::pb::stage::Size;

use super::fixture::SparkFixture;
use crate::cli::spark::fixture::{StageSize, capture_submitted_job};

const TEMPLATE: &str = "
apiVersion: v1
kind: Pod
spec:
  initContainers:
    - name: proxy
      restartPolicy: Always
      resources: { limits: { memory: 100Mi, cpu: 0.25 } }
  containers:
    - name: logger
      resources: { requests: { memory: 50Mi, cpu: 1 } }
    - name: spark
      resources: { requests: { memory: 9Gi } }
";

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn job_stages_equal_the_pods_that_spark_creates() {
    const CLUSTER: &str = "--deploy-mode cluster";
    const PYTHON_MEMORY: &str = "-c spark.executor.pyspark.memory=100";
    const TEMPLATE_FILE: &str = "-c spark.kubernetes.executor.podTemplateFile=pod.yaml";
    let fixture = SparkFixture::start().await;
    fixture.write_file("pod.yaml", TEMPLATE);

    // Each expected stage has its instance count, its memory and its vcores.
    for (arguments, expected) in [
        (format!("{CLUSTER} {PYTHON_MEMORY} a.jar"), vec![(1, 1408, 1.0), (2, 1408, 1.0)]),
        (format!("{CLUSTER} {PYTHON_MEMORY} a.py"), vec![(1, 1433, 1.0), (2, 1533, 1.0)]),
        (format!("{CLUSTER} {PYTHON_MEMORY} a.R"), vec![(1, 1433, 1.0), (2, 1433, 1.0)]),
        (format!("{PYTHON_MEMORY} --executor-memory 2g a.py"), vec![(2, 2432, 1.0)]),
        (
            format!("{CLUSTER} -c spark.kubernetes.memoryOverheadFactor=0.5 -c spark.driver.memoryOverheadFactor=1 a.py"),
            vec![(1, 2048, 1.0), (2, 1536, 1.0)],
        ),
        (
            format!("{CLUSTER} --driver-cores 3 --executor-cores 4 -c spark.kubernetes.executor.request.cores=1500m a.jar"),
            vec![(1, 1408, 3.0), (2, 1408, 1.5)],
        ),
        (
            "-c spark.dynamicAllocation.enabled=true -c spark.dynamicAllocation.maxExecutors=9 --num-executors 0 a.jar".into(),
            vec![(9, 1408, 1.0)],
        ),
        (format!("{CLUSTER} -c 'spark.kubernetes.driver.master=local[2]' a.jar"), vec![(1, 1408, 1.0)]),
        (
            format!("{TEMPLATE_FILE} -c spark.kubernetes.executor.podTemplateContainerName=spark a.jar"),
            vec![(2, 1408 + 150, 2.25)],
        ),
        (format!("{TEMPLATE_FILE} a.jar"), vec![(2, 1408 + 100 + 9216, 1.25)]),
    ] {
        let job = capture_submitted_job(&fixture.gateway, &format!("spark-submit {arguments}")).await;

        let stages = job.definition.unwrap().stages;
        let sizes: Vec<_> = stages.iter().map(StageSize::from_stage).collect();
        let expected_sizes: Vec<_> = expected
            .into_iter()
            .map(|(count, memory_mb, vcores)| StageSize::new(count, memory_mb, vcores))
            .collect();
        assert_eq!(sizes, expected_sizes, "{arguments}");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn nvidia_gpus_count_as_yarn_gpus() {
    let fixture = SparkFixture::start().await;
    let command_line = "spark-submit -c spark.executor.resource.gpu.amount=2 \
                        -c spark.executor.resource.gpu.vendor=nvidia.com a.jar";

    let job = capture_submitted_job(&fixture.gateway, command_line).await;

    let Some(Size::Resources(resources)) = job.definition.unwrap().stages.remove(0).size else {
        panic!("the stage has no resources");
    };
    assert_eq!(
        Vec::from_iter(resources.custom),
        [("yarn.io/gpu".to_owned(), 2)]
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn properties_that_prevent_tracking_or_sizing_pods_are_rejected() {
    let fixture = SparkFixture::start().await;
    fixture.write_file("list.yaml", "- 1");

    for (property, expected_status, expected_error) in [
        (
            "executor.instances=0",
            1,
            "--num-executors (spark.executor.instances) is 0",
        ),
        (
            "executor.instances=5000",
            1,
            "spark.executor.instances=5000: ",
        ),
        (
            "dynamicAllocation.enabled=true",
            1,
            "set spark.dynamicAllocation.maxExecutors",
        ),
        (
            "executor.resource.gpu.amount=1",
            1,
            "requires spark.executor.resource.gpu.vendor",
        ),
        (
            "kubernetes.executor.request.cores=1x",
            1,
            "must be a quantity such as 500m",
        ),
        (
            "kubernetes.executor.podTemplateFile=s3a://b/pod.yaml",
            1,
            "use a local file",
        ),
        (
            "kubernetes.executor.podTemplateFile=list.yaml",
            1,
            "list.yaml is not a pod template",
        ),
        (
            "kubernetes.allocation.pods.allocator=statefulset",
            2,
            "would replace the pods",
        ),
        (
            "kubernetes.driver.master=https://other.invalid",
            2,
            "could run on another cluster",
        ),
        (
            "kubernetes.executor.pod.excludedFeatureSteps=a.BasicExecutorFeatureStep",
            2,
            "sets the labels",
        ),
    ] {
        let output = fixture.run_shell(&format!("spark-submit -c spark.{property} a.jar"));

        assert_eq!(output.stdout, "", "{property}");
        output.assert_failure(expected_status, expected_error);
    }
}
