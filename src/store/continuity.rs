//! Decides whether a store still has every commit that was acknowledged. Entry point: [`CommitHistory::evaluate_continuity`].
//!
//! There are two sources of evidence. The store records the [`Timeline`] of its last takeover, which reveals a
//! promotion to a process that has just started. A process that was already running also retains the last state that it
//! observed.

use super::{
    leader::Leadership,
    timeline::{PrimaryStatus, Timeline},
};

/// The result of [`CommitHistory::evaluate_continuity`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Continuity {
    /// No commit is missing, or the jobs have already been put on hold for the missing ones.
    Intact,
    /// The timeline has changed, and this process cannot determine whether commits were lost.
    Unverified,
    /// This process has observed a commit or a takeover that the store does not have.
    CommitsLost,
}

/// The state of a store that one process has observed. It is retained when the store is reloaded.
#[derive(Default)]
pub struct CommitHistory {
    /// The latest state that was intact.
    latest: Option<Leadership>,
    /// The last epoch in which this process was the leader.
    leader_epoch: Option<i64>,
    /// The primary on which this process was last the leader.
    primary: Option<ObservedPrimary>,
}

struct ObservedPrimary {
    timeline: String,
    /// Remains set after that replica disconnects, because it may have reconnected unobserved.
    had_other_replicas: bool,
    is_synchronous: bool,
}

impl CommitHistory {
    /// Records a takeover or a commit of this process. Call it before the commit has any effect.
    pub fn record_write(&mut self, leadership: &Leadership) {
        self.leader_epoch = Some(leadership.epoch);
        self.latest = Some(leadership.clone());
    }

    /// Records `status`, which this process observed as the leader of `leadership`.
    pub fn record_primary_status(&mut self, leadership: &Leadership, status: PrimaryStatus) {
        let had_other_replicas = self.primary.as_ref().is_some_and(|primary| {
            primary.timeline == leadership.timeline && primary.had_other_replicas
        });
        self.primary = Some(ObservedPrimary {
            timeline: leadership.timeline.clone(),
            had_other_replicas: had_other_replicas || status.has_other_replicas,
            is_synchronous: status.is_synchronous,
        });
    }

    /// The highest epoch that this process has observed.
    pub fn get_latest_epoch(&self) -> i64 {
        self.latest.as_ref().map_or(0, |latest| latest.epoch)
    }

    /// Evaluates `stored`, which was read from a server on `timeline`, and records it if it is intact.
    /// `timeline` is `None` for a database without replication.
    pub fn evaluate_continuity(
        &mut self,
        stored: &Leadership,
        timeline: Option<Timeline>,
    ) -> Continuity {
        // A different `secret` identifies a different store, such as one that `restore` has populated.
        if self
            .latest
            .as_ref()
            .is_some_and(|latest| latest.secret != stored.secret)
        {
            *self = Self::default();
        }
        if self.has_observed_missing_commit(stored) {
            return Continuity::CommitsLost;
        }
        if timeline.is_some_and(|timeline| !self.verify_timeline(stored, timeline)) {
            return Continuity::Unverified;
        }
        self.latest = Some(stored.clone());
        Continuity::Intact
    }

    fn has_observed_missing_commit(&self, stored: &Leadership) -> bool {
        let Some(latest) = &self.latest else {
            return false;
        };
        if stored.recovery_time_ms != latest.recovery_time_ms {
            // A later recovery has already put the jobs on hold. An earlier value means that a recovery was itself lost.
            return stored.recovery_time_ms < latest.recovery_time_ms;
        }
        // The commits of another timeline reuse the numbers of lost ones, so only those before it are comparable.
        let comparable_commits = if stored.timeline == latest.timeline {
            stored.commit_count
        } else {
            stored.inherited_commits
        };
        stored.epoch < latest.epoch || comparable_commits < latest.commit_count
    }

    /// Whether another replica may have become the leader on the old primary, and run jobs, without those commits being
    /// replicated to the standby. With synchronous replication, such a takeover would not have been acknowledged.
    fn may_have_lost_takeover(&self) -> bool {
        self.primary
            .as_ref()
            .is_none_or(|primary| primary.had_other_replicas && !primary.is_synchronous)
    }

    /// Whether the server on `timeline` has all commits, given that it has all those that this process has observed.
    fn verify_timeline(&self, stored: &Leadership, timeline: Timeline) -> bool {
        if stored.timeline == timeline.to_string() {
            return true;
        }
        // A follower may have lagged, but the leader has observed every acknowledged commit of its epoch.
        if self.leader_epoch == Some(stored.epoch) {
            return !self.may_have_lost_takeover();
        }
        if !stored.timeline.is_empty() {
            return false;
        }
        // The store is new, or its migration found no evidence to record a timeline above 1.
        stored.epoch == 0 || timeline.timeline_id == 1
    }
}

#[cfg(test)]
mod tests {
    use super::{Continuity::*, *};

    const ORIGINAL: Timeline = Timeline {
        system_id: 7,
        timeline_id: 1,
        table_oid: 16_400,
    };
    const PROMOTED: Timeline = Timeline {
        timeline_id: 2,
        ..ORIGINAL
    };

    fn build_state(epoch: i64, commits: i64) -> Leadership {
        Leadership {
            epoch,
            commit_count: commits,
            timeline: ORIGINAL.to_string(),
            ..Leadership::default()
        }
    }

    fn build_follower_history() -> CommitHistory {
        let mut history = CommitHistory::default();
        assert_eq!(
            history.evaluate_continuity(&build_state(3, 10), Some(ORIGINAL)),
            Intact
        );
        history
    }

    #[test]
    fn new_process_verifies_only_the_recorded_timeline() {
        for (case, timeline, expected) in [
            ("restart", ORIGINAL, Intact),
            ("promotion", PROMOTED, Unverified),
            (
                "another cluster",
                Timeline {
                    system_id: 8,
                    ..ORIGINAL
                },
                Unverified,
            ),
            (
                "loaded dump",
                Timeline {
                    table_oid: 17_000,
                    ..ORIGINAL
                },
                Unverified,
            ),
        ] {
            let mut history = CommitHistory::default();
            for _ in 0..2 {
                assert_eq!(
                    history.evaluate_continuity(&build_state(3, 10), Some(timeline)),
                    expected,
                    "{case}"
                );
            }
        }
    }

    #[test]
    fn promotion_is_verified_only_by_the_leader() {
        for (case, stored, timeline, expected_by_leader, expected_by_follower) in [
            (
                "last commit present",
                build_state(3, 10),
                PROMOTED,
                Intact,
                Unverified,
            ),
            (
                "unacknowledged commit present",
                build_state(3, 11),
                PROMOTED,
                Intact,
                Unverified,
            ),
            (
                "later leader",
                build_state(4, 12),
                PROMOTED,
                Unverified,
                Unverified,
            ),
            (
                "commit missing",
                build_state(3, 9),
                PROMOTED,
                CommitsLost,
                CommitsLost,
            ),
            (
                "takeover missing",
                build_state(2, 10),
                PROMOTED,
                CommitsLost,
                CommitsLost,
            ),
            (
                "disk snapshot",
                build_state(3, 9),
                ORIGINAL,
                CommitsLost,
                CommitsLost,
            ),
        ] {
            let mut leader = CommitHistory::default();
            leader.record_write(&build_state(3, 10));
            leader.record_primary_status(&build_state(3, 10), PrimaryStatus::default());
            let mut follower = build_follower_history();
            for _ in 0..2 {
                assert_eq!(
                    leader.evaluate_continuity(&stored, Some(timeline)),
                    expected_by_leader,
                    "{case}"
                );
                assert_eq!(
                    follower.evaluate_continuity(&stored, Some(timeline)),
                    expected_by_follower,
                    "{case}"
                );
            }
        }
    }

    #[test]
    fn leader_verifies_a_promotion_only_if_no_takeover_can_have_been_lost() {
        let single_replica = PrimaryStatus::default();
        let shared = PrimaryStatus {
            has_other_replicas: true,
            is_synchronous: false,
        };
        let synchronous = PrimaryStatus {
            is_synchronous: true,
            ..shared
        };
        for (case, statuses, expected) in [
            ("only replica", &[single_replica][..], Intact),
            ("other replica", &[single_replica, shared], Unverified),
            (
                "other replica disconnected",
                &[shared, single_replica],
                Unverified,
            ),
            ("synchronous", &[shared, synchronous], Intact),
            ("no longer synchronous", &[synchronous, shared], Unverified),
            ("never observed", &[], Unverified),
        ] {
            let stored = build_state(3, 10);
            let mut history = CommitHistory::default();
            history.record_write(&stored);
            for status in statuses {
                history.record_primary_status(&stored, *status);
            }

            assert_eq!(
                history.evaluate_continuity(&stored, Some(PROMOTED)),
                expected,
                "{case}"
            );
            assert_eq!(
                history.evaluate_continuity(&stored, Some(ORIGINAL)),
                Intact,
                "{case}"
            );
        }
    }

    #[test]
    fn commits_on_a_new_timeline_do_not_mask_lost_commits() {
        for (inherited_commits, expected) in [(10, Intact), (9, CommitsLost)] {
            let stored = Leadership {
                timeline: PROMOTED.to_string(),
                inherited_commits,
                ..build_state(4, 50)
            };
            assert_eq!(
                build_follower_history().evaluate_continuity(&stored, Some(PROMOTED)),
                expected
            );
        }
    }

    #[test]
    fn recovery_is_repeated_only_if_it_was_lost() {
        let mut history = build_follower_history();
        let recovered = Leadership {
            timeline: PROMOTED.to_string(),
            recovery_time_ms: 1000,
            ..build_state(1000, 6)
        };
        assert_eq!(
            history.evaluate_continuity(&recovered, Some(PROMOTED)),
            Intact
        );
        assert_eq!(
            history.evaluate_continuity(&build_state(3, 10), Some(ORIGINAL)),
            CommitsLost
        );
    }

    #[test]
    fn store_with_another_secret_is_not_compared() {
        let restored = Leadership {
            secret: "other".into(),
            ..build_state(1, 1)
        };
        assert_eq!(
            build_follower_history().evaluate_continuity(&restored, Some(ORIGINAL)),
            Intact
        );
    }

    #[test]
    fn store_without_a_recorded_timeline_requires_other_evidence() {
        let build_unrecorded = |epoch| Leadership {
            epoch,
            ..Leadership::default()
        };
        for (case, epoch, timeline, expected) in [
            ("never used", 0, Some(PROMOTED), Intact),
            ("never promoted", 3, Some(ORIGINAL), Intact),
            ("SQLite", 3, None, Intact),
            ("promoted at an unknown time", 3, Some(PROMOTED), Unverified),
        ] {
            assert_eq!(
                CommitHistory::default().evaluate_continuity(&build_unrecorded(epoch), timeline),
                expected,
                "{case}"
            );
        }
    }
}
