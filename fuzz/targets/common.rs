//! The harness that the fuzz targets for Hadoop configuration files share.

use schedgate::{
    pb,
    testing::{
        Admission, QueueUser, Resources, SchedulerConfig, SchedulingState, apply_overrides,
        build_queue, build_user_limit, build_validation_response,
    },
};

/// The maximum number of queues that are queried for one input.
const MAX_QUEUE_COUNT: usize = 20;

/// Loads `content` as a configuration file and, if it is valid, runs every query on its queues.
pub fn check_config_file(content: Vec<u8>) {
    let overrides = build_overrides(content);
    let Ok(state) = apply_overrides(&create_empty_state(), &overrides, || false) else {
        return;
    };

    let queues = state.iter_queues_from(None).into_iter().flatten();
    for queue_ref in queues.take(MAX_QUEUE_COUNT) {
        let path = &*queue_ref.queue.path;
        assert_eq!(build_queue(&state, queue_ref).path, path);
        if queue_ref.queue.is_leaf {
            let queue_user = QueueUser {
                leaf: queue_ref,
                partition: "",
                user: "alice",
            };
            build_user_limit(&state, queue_user);
        }

        for submitted_queue in [String::new(), path.to_owned(), format!("{path}.new")] {
            check_placement(&state, submitted_queue);
        }
    }
}

/// Returns the state of a gateway with default settings and no clusters.
pub fn create_empty_state() -> SchedulingState {
    SchedulingState::new(SchedulerConfig::default().into())
}

fn build_overrides(content: Vec<u8>) -> pb::Assumptions {
    let capacity = pb::Resources::from(&Resources::new(1 << 20, 500));
    let partitions = ["", "gpu"].map(|name| pb::ClusterPartition {
        partition: name.into(),
        capacity: Some(capacity.clone()),
        ..Default::default()
    });

    pb::Assumptions {
        files: vec![pb::ConfigFile {
            name: "capacity-scheduler.xml".into(),
            content: content.into(),
        }],
        clusters: vec![pb::Cluster {
            id: "east".into(),
            partitions: partitions.into(),
            ..Default::default()
        }],
        ..Default::default()
    }
}

/// Asserts that a job for `submitted_queue` is either rejected or placed in a queue under `root`.
fn check_placement(state: &SchedulingState, submitted_queue: String) {
    let stage = pb::Stage {
        instances: 2,
        size: Some(pb::stage::Size::ResourcesText("memory=1g,vcores=1".into())),
        ..Default::default()
    };
    let definition = pb::JobDefinition {
        name: "nightly".into(),
        user: "a.b".into(),
        queue: submitted_queue,
        stages: vec![stage],
        ..Default::default()
    };

    let groups = ["etl".into(), "ops".into()];
    let admission = Admission::evaluate(state, &definition, &groups, Vec::new());
    let response = build_validation_response(admission.into_dry_run());
    if response.valid {
        let decision = response.decision.expect("a valid job has a decision");
        assert!(decision.queue.starts_with("root"));
    }
}
