//! Updates, boosts and the history, on a leader, on a follower and after a restart.

use std::{collections::BTreeMap, sync::Arc};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{QueueDraft, QueueEdit, QueueUpdate, RevisionMetadata, history::MAX_REVISIONS};
use crate::{
    error::{Error, Result},
    pb::{self, QueueRevisionKind},
    scheduler::{QueueUpdateResult, Scheduler},
    test_support::build_queue_files,
};

const BASE_PROPERTIES: &str = "root.queues=a,b root.a.capacity=50 root.b.capacity=50";

fn parse_pairs(text: &str) -> Vec<(String, String)> {
    let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
    pairs
        .map(|(key, value)| (key.into(), value.into()))
        .collect()
}

/// `text` has `KEY=VALUE` for each override to set, and `-KEY` for each to remove.
fn build_request(text: &str) -> pb::UpdateQueuesRequest {
    let removed_keys = text.split(' ').filter_map(|item| item.strip_prefix('-'));
    pb::UpdateQueuesRequest {
        properties: parse_pairs(text).into_iter().collect(),
        remove_properties: removed_keys.map(str::to_owned).collect(),
        ..Default::default()
    }
}

fn create_scheduler() -> Scheduler {
    Scheduler::new(Arc::default(), StdRng::seed_from_u64(1))
}

fn list_queues(scheduler: &Scheduler) -> Vec<pb::Queue> {
    let queues = scheduler.state().iter_queues_from(None).unwrap();
    queues
        .map(|queue_ref| queue_ref.capacities.queue_to_proto(queue_ref.queue))
        .collect()
}

fn list_reasons(result: Result<QueueUpdateResult>) -> Vec<String> {
    match result {
        Ok(result) => result
            .diagnostics
            .into_iter()
            .map(|warning| warning.reason)
            .collect(),
        Err(error) => error
            .into_violations()
            .into_iter()
            .map(|violation| format!("error {}", violation.reason))
            .collect(),
    }
}

struct Fixture {
    leader: Scheduler,
    follower: Scheduler,
    records: BTreeMap<String, Vec<u8>>,
    time_ms: i64,
}

impl Fixture {
    fn new_builtin() -> Self {
        Self {
            leader: create_scheduler(),
            follower: create_scheduler(),
            records: BTreeMap::new(),
            time_ms: 0,
        }
    }

    fn new() -> Self {
        let mut fixture = Self::new_builtin();
        fixture.reload_files(BASE_PROPERTIES).unwrap();
        fixture
    }

    fn reload_files(&mut self, properties: &str) -> Result<QueueUpdateResult> {
        let files = build_queue_files(&parse_pairs(properties));
        let update =
            QueueUpdate::from_files(self.leader.state(), files, QueueRevisionKind::Reload)?;
        self.publish_update(update)
    }

    fn load_draft(&self, modify: impl FnOnce(&mut QueueDraft)) -> Result<QueueUpdate> {
        let metadata = RevisionMetadata {
            kind: QueueRevisionKind::Update,
            author: "ana".into(),
            comment: String::new(),
            time_ms: self.time_ms,
        };
        let mut draft = QueueDraft::new(self.leader.state(), metadata);
        modify(&mut draft);
        draft.load_update()
    }

    fn publish_update(&mut self, update: QueueUpdate) -> Result<QueueUpdateResult> {
        let result = self.leader.publish_queues(update)?;
        for (name, body) in self.leader.take_changes().records {
            self.follower.restore_record(&name, body.as_deref())?;
            match body {
                Some(body) => self.records.insert(name, body),
                None => self.records.remove(&name),
            };
        }
        Ok(result)
    }

    fn send_request(
        &mut self,
        request: &pb::UpdateQueuesRequest,
        ttl_ms: Option<i64>,
    ) -> Result<QueueUpdateResult> {
        let edit = QueueEdit::from_request(request)?;
        self.publish_update(self.load_draft(|draft| draft.apply_edit(edit, ttl_ms))?)
    }

    fn update_queues(&mut self, text: &str, ttl_ms: Option<i64>) -> Result<QueueUpdateResult> {
        self.send_request(&build_request(text), ttl_ms)
    }

    fn roll_back_to(&mut self, revision: i64) -> Result<QueueUpdateResult> {
        let target = self.leader.state().queue_history.get_revision(revision)?;
        self.publish_update(self.load_draft(|draft| draft.restore_revision(target))?)
    }

    /// Sets the time, and reverts the boosts that have expired by then.
    fn advance_to(&mut self, time_ms: i64) -> Result<QueueUpdateResult> {
        self.time_ms = time_ms;
        self.roll_back_to(self.get_revision_number())
    }

    fn get_revision_number(&self) -> i64 {
        self.leader.state().queues.files().revision
    }

    fn get_max_applications(&self) -> i64 {
        list_queues(&self.leader)[1].max_applications.unwrap()
    }

    fn load_scheduler(&self) -> Scheduler {
        let mut scheduler = create_scheduler();
        for (name, body) in &self.records {
            scheduler.restore_record(name, Some(body)).unwrap();
        }
        scheduler
    }

    fn assert_replicas_equal(&self) {
        let list_revisions = |scheduler: &Scheduler| -> Vec<_> {
            let history = &scheduler.state().queue_history;
            history.iter_revisions_before(i64::MAX).cloned().collect()
        };
        for replica in [&self.follower, &self.load_scheduler()] {
            assert_eq!(list_queues(replica), list_queues(&self.leader));
            assert_eq!(list_revisions(replica), list_revisions(&self.leader));
        }
    }
}

/// A step is `set N`, `unset`, `reload N`, `rollback REVISION` or `at TIME`. `for TTL` makes it a boost, and `-> N` is
/// the expected `maximum-applications` of `root.a`, which is 5000 by default.
#[test]
fn boosts_updates_and_rollbacks_combine_by_the_documented_rules() {
    let cases = [
        "set 1; set 2 for 10 -> 2; at 9 -> 2; at 10 -> 1",
        "set 1 for 10; set 2 for 20 -> 2; at 10 -> 2; at 20 -> 5000",
        "set 1 for 20; set 2 for 10 -> 2; at 10 -> 1; at 20 -> 5000",
        "set 1 for 10; set 2 -> 2; at 10 -> 2; unset -> 5000",
        "set 1; set 2 for 10; unset -> 5000; at 10 -> 5000",
        "set 1; unset for 10 -> 5000; at 10 -> 1",
        "set 1 for 10; reload 2 -> 1; at 10 -> 2",
        "set 1; reload 2 -> 1; unset -> 2; rollback 1 -> 5000",
        "set 1; set 2 for 10; rollback 2 -> 1; rollback 3 -> 2; at 10 -> 1; rollback 3 -> 1",
    ];

    for case in cases {
        let mut fixture = Fixture::new();
        for step in case.split("; ") {
            let (action, expected) = step.split_once(" -> ").unwrap_or((step, ""));
            let (action, ttl) = action.split_once(" for ").unwrap_or((action, ""));
            let ttl_ms = ttl.parse().ok();

            let result = match action.split_once(' ').unwrap_or((action, "")) {
                ("set", limit) => {
                    fixture.update_queues(&format!("root.a.maximum-applications={limit}"), ttl_ms)
                }
                ("unset", _) => fixture.update_queues("-root.a.maximum-applications", ttl_ms),
                ("reload", limit) => fixture.reload_files(&format!(
                    "{BASE_PROPERTIES} root.a.maximum-applications={limit}"
                )),
                ("rollback", revision) => fixture.roll_back_to(revision.parse().unwrap()),
                ("at", time_ms) => fixture.advance_to(time_ms.parse().unwrap()),
                _ => panic!("unknown step {step:?}"),
            };
            result.unwrap();

            if let Ok(expected) = expected.parse::<i64>() {
                assert_eq!(fixture.get_max_applications(), expected, "{step} in {case}");
            }
        }
        fixture.assert_replicas_equal();
    }
}

#[test]
fn boost_with_files_and_properties_is_reverted_as_a_whole() {
    let mut fixture = Fixture::new();
    let initial_queues = list_queues(&fixture.leader);
    let request = pb::UpdateQueuesRequest {
        files: build_queue_files(&parse_pairs(
            "root.queues=a,b root.a.capacity=75 root.b.capacity=25",
        )),
        ..build_request("root.b.user-limit-factor=2")
    };

    fixture.send_request(&request, Some(10)).unwrap();
    assert_eq!(fixture.get_max_applications(), 7500);
    fixture.assert_replicas_equal();

    fixture.advance_to(10).unwrap();
    assert_eq!(list_queues(&fixture.leader), initial_queues);
}

#[test]
fn updates_report_their_diagnostics() {
    let cases: [(&str, &[&str]); 10] = [
        (
            "root.a.capacity=60 yarn.scheduler.capacity.root.b.capacity=40",
            &[],
        ),
        ("root.a.capacity=60", &["error CAPACITY_SUM"]),
        (
            "root.queues=a root.a.capacity=100 root.a.user-limit-factor=x",
            &["error BAD_NUMBER", "error QUEUE_NOT_STOPPED"],
        ),
        (
            "root.a.capacity=1 yarn.scheduler.capacity.root.a.capacity=2",
            &["error DUPLICATE_KEY"],
        ),
        (
            "root.a.capacity=1 -root.a.capacity",
            &["error DUPLICATE_KEY"],
        ),
        (
            "yarn.resourcemanager.password=x root.a\n.capacity=1",
            &["error BAD_KEY", "error BAD_KEY"],
        ),
        (
            "root.a.acl_submit_applications=\u{1b}",
            &["error BAD_VALUE"],
        ),
        ("root.a.user-limit-facter=2", &["UNKNOWN_KEY"]),
        ("-root.a.capacity", &["NO_OVERRIDE"]),
        ("", &["error REQUIRED"]),
    ];

    for (text, expected_reasons) in cases {
        let mut reasons = list_reasons(Fixture::new().update_queues(text, None));
        reasons.sort();
        assert_eq!(reasons, expected_reasons, "{text:?}");
    }
}

#[test]
fn unknown_keys_are_rejected_with_reject_unknown_keys() {
    let cases: [(&str, &[&str]); 7] = [
        ("root.a.user-limit-factor=2", &[]),
        ("root.a.capcity=2", &["error UNKNOWN_KEY"]),
        ("root.c.capacity=2", &["error UNKNOWN_QUEUE"]),
        ("schedgate.root.c.mode=observe", &["error UNKNOWN_QUEUE"]),
        (
            "root.a.capcity=40 root.b.capacity=60",
            &["error CAPACITY_SUM", "error UNKNOWN_KEY"],
        ),
        ("root.a.misspelled=", &[]),
        (
            "root.queues=a root.a.capacity=100 root.b.capacity=0 root.b.state=STOPPED",
            &["UNKNOWN_QUEUE"],
        ),
    ];

    for (text, expected_reasons) in cases {
        let mut fixture = Fixture::new();
        let result = fixture.reload_files(&format!("{BASE_PROPERTIES} root.a.misspelled=1"));
        assert_eq!(list_reasons(result), ["UNKNOWN_KEY"]);

        let request = pb::UpdateQueuesRequest {
            reject_unknown_keys: true,
            ..build_request(text)
        };
        let mut reasons = list_reasons(fixture.send_request(&request, None));
        reasons.sort();
        assert_eq!(reasons, expected_reasons, "{text:?}");
    }
}

#[test]
fn empty_value_removes_a_property_of_the_files_unless_it_is_final() {
    let mut fixture = Fixture::new();
    let build_files = |final_text: &str| {
        let mut files = build_queue_files(&parse_pairs(BASE_PROPERTIES));
        let key = "yarn.scheduler.capacity.root.a.maximum-applications";
        let xml = format!(
            r#"<configuration><property name="{key}" value="7" final="{final_text}"/></configuration>"#
        );
        files.push(pb::ConfigFile {
            name: "limits.xml".into(),
            content: xml.into(),
        });
        files
    };
    let mut request = build_request("root.a.maximum-applications=");

    request.files = build_files("true");
    assert_eq!(
        list_reasons(fixture.send_request(&request, None)),
        ["error FINAL_KEY"]
    );

    request.files = build_files("false");
    assert_eq!(
        list_reasons(fixture.send_request(&request, None)),
        ["OVERRIDES_REMAIN"]
    );
    assert_eq!(fixture.get_max_applications(), 5000);
}

#[test]
fn update_that_invalidates_an_expiry_returns_a_warning() {
    let mut fixture = Fixture::new();
    let boost_result = fixture.update_queues("root.a.capacity=70 root.b.capacity=30", Some(10));
    assert_eq!(list_reasons(boost_result), [""; 0]);

    let update_result = fixture.update_queues("root.a.capacity=70", None);
    assert_eq!(list_reasons(update_result), ["REVERT_INVALID"]);
    assert_eq!(list_reasons(fixture.advance_to(10)), ["error CAPACITY_SUM"]);
}

#[test]
fn only_a_hadoop_property_replaces_the_builtin_queue() {
    let mut fixture = Fixture::new_builtin();

    let result = fixture.update_queues("schedgate.root.default.mode=observe", None);
    assert_eq!(list_reasons(result), [""; 0]);
    assert!(fixture.leader.state().queues.config().is_builtin());
    assert!(fixture.follower.state().is_observed("root.default"));

    let result = fixture.update_queues("schedgate.root.default.mode=x", None);
    assert_eq!(list_reasons(result), ["error BAD_VALUE"]);

    let result = fixture.update_queues("root.default.maximum-applications=3", None);
    assert_eq!(list_reasons(result), ["BUILTIN_REPLACED"]);
    assert_eq!(fixture.get_max_applications(), 3);
    fixture.assert_replicas_equal();
}

#[test]
fn update_of_a_superseded_revision_is_not_applied() {
    let mut fixture = Fixture::new();
    let edit = QueueEdit::from_request(&build_request("root.a.maximum-applications=1")).unwrap();
    let stale_update = fixture
        .load_draft(|draft| draft.apply_edit(edit, None))
        .unwrap();
    fixture
        .update_queues("root.a.maximum-applications=2", None)
        .unwrap();

    assert!(matches!(
        fixture.publish_update(stale_update),
        Err(Error::Unavailable(_))
    ));
    assert_eq!(fixture.get_max_applications(), 2);
}

#[test]
fn boosts_and_overrides_are_limited() {
    let mut fixture = Fixture::new();
    let large_override = format!("root.a.acl_submit_applications={}", "x".repeat(512 << 10));
    assert_eq!(
        list_reasons(fixture.update_queues(&large_override, None)),
        ["error TOO_LARGE"]
    );

    for _ in 0..32 {
        fixture
            .update_queues("root.a.maximum-applications=1", Some(10))
            .unwrap();
    }
    let result = fixture.update_queues("root.a.maximum-applications=1", Some(10));
    assert_eq!(list_reasons(result), ["error TOO_MANY"]);
}

#[test]
fn old_revisions_are_deleted_with_their_files() {
    let mut fixture = Fixture::new();
    fixture
        .reload_files(&format!("{BASE_PROPERTIES} maximum-applications=8"))
        .unwrap();
    for limit in 1..=MAX_REVISIONS {
        fixture
            .update_queues(&format!("root.a.maximum-applications={limit}"), None)
            .unwrap();
    }

    let count_records = |part| {
        fixture
            .records
            .keys()
            .filter(|name| name.contains(part))
            .count()
    };
    assert_eq!(count_records("/revisions/"), MAX_REVISIONS);
    assert_eq!(count_records("/files/"), 1);
    fixture.assert_replicas_equal();

    assert!(matches!(
        fixture.roll_back_to(2),
        Err(Error::NotFound { .. })
    ));
    fixture.roll_back_to(3).unwrap();
    assert_eq!(fixture.get_max_applications(), 1);
}

#[test]
fn replicas_are_equal_after_random_steps_and_a_rejected_step_changes_nothing() {
    for seed in 0..8 {
        let mut rng = StdRng::seed_from_u64(seed);
        let mut fixture = Fixture::new();

        for _ in 0..30 {
            let (revision, queues) = (fixture.get_revision_number(), list_queues(&fixture.leader));
            let capacity = rng.random_range(1..4) * 25;
            let ttl_ms = rng.random_bool(0.5).then(|| rng.random_range(1..20));
            let capacities = format!(
                "root.a.capacity={capacity} root.b.capacity={}",
                100 - capacity
            );

            let result = match rng.random_range(0..7) {
                0 | 1 => fixture.update_queues(&capacities, ttl_ms),
                2 => fixture.update_queues(&format!("root.a.capacity={capacity}"), ttl_ms),
                3 => fixture.update_queues("-root.a.capacity -root.b.capacity", ttl_ms),
                4 => fixture.reload_files(&format!("root.queues=a,b {capacities}")),
                5 => fixture.roll_back_to(rng.random_range(1..=revision)),
                _ => fixture.advance_to(fixture.time_ms + 5),
            };

            if result.is_err() {
                assert_eq!(fixture.get_revision_number(), revision, "seed {seed}");
                assert_eq!(list_queues(&fixture.leader), queues, "seed {seed}");
            }
            fixture.assert_replicas_equal();
            fixture.leader = fixture.load_scheduler();
        }
    }
}
