//! Admission: places a job in a queue, validates it there, and rejects it if it could never be
//! assigned. A dry run and a submission both start with [`Admission::evaluate`].

use std::{borrow::Cow, sync::Arc};

use super::{
    application_limits,
    decision::{Decision, PendingReason},
    explain,
    limits::{LimitKind, QuotaRequest},
    state::{QueueSet, SchedulingState},
    validation::{QueueValidation, validate_for_queue},
};
use crate::{
    error::{Error, Result, truncate_for_message},
    job::{JobRequirements, LaunchKind},
    pb::{self, Violation},
    queues::{Placement, PlacementRequest, QueueConfig},
};

pub struct Admission<'a> {
    /// A copy of the current state if the job's queue must be auto-created.
    state: Cow<'a, SchedulingState>,
    definition: &'a pb::JobDefinition,
    /// `None` if placement failed, which is among the violations.
    placement: Option<Placement>,
    validation: QueueValidation,
    violations: Vec<Violation>,
}

/// A job that has passed admission.
pub struct AdmittedJob {
    pub queue: Arc<str>,
    pub requirements: JobRequirements,
    pub max_runtime_ms: i64,
    /// Set if the job's queue must be auto-created: the queues including that one.
    pub new_queues: Option<Arc<QueueSet>>,
}

/// A rejection by a limit, which a queue in observe mode does not enforce.
pub struct LimitRejection {
    /// `None` for `maximum-applications`.
    pub kind: Option<LimitKind>,
    pub error: Error,
}

/// The result that a submission of the job would have.
pub struct DryRun {
    /// Empty if the job would be accepted.
    pub violations: Vec<Violation>,
    /// The result with limits enforced. `None` if placement failed.
    pub decision: Option<Decision>,
    /// The mapping rule or the default that chose the queue.
    pub placement_rule: String,
    /// The limit that would reject the job, if that is among `violations`.
    pub rejecting_limit: Option<LimitKind>,
    /// The job would be assigned now only because its queue is in observe mode.
    pub bypasses_limits: bool,
}

impl<'a> Admission<'a> {
    /// `violations` are those that parsing the definition has found already.
    pub fn evaluate(
        state: &'a SchedulingState,
        definition: &'a pb::JobDefinition,
        groups: &[String],
        mut violations: Vec<Violation>,
    ) -> Self {
        let request = PlacementRequest {
            user: &definition.user,
            groups,
            queue: &definition.queue,
            job_name: &definition.name,
        };
        let placement = match state.queues.config().place_job(&request) {
            Ok(placement) => Some(placement),
            Err(rejection) => {
                violations.push(Violation {
                    value: truncate_for_message(&definition.queue).into(),
                    ..Violation::new("job.queue", rejection.reason, rejection.message)
                });
                None
            }
        };

        let mut state = Cow::Borrowed(state);
        if let Some(placement) = &placement
            && placement.needs_creation
        {
            let mut config = QueueConfig::clone(state.queues.config());
            config.create_leaf(&placement.queue);
            let queues = Arc::new(state.queues.with_config(config));
            state
                .to_mut()
                .set_auto_created_queues(queues, [&*placement.queue]);
        }

        let queue = placement.as_ref().map_or("", |placement| &placement.queue);
        let validation = validate_for_queue(&state, definition, queue, &mut violations);
        violations.extend(state.queues.find_leaf(queue).and_then(|leaf| {
            let pb::JobDefinition { priority, user, .. } = definition;
            leaf.queue
                .find_priority_violation("job.priority", *priority, user, groups)
        }));
        Self {
            state,
            definition,
            placement,
            validation,
            violations,
        }
    }

    /// The job's queue; empty if placement failed.
    pub fn get_queue(&self) -> &str {
        self.placement
            .as_ref()
            .map_or("", |placement| &placement.queue)
    }

    /// Adds a violation if the job has no launch, which only a dry run may omit.
    pub fn require_launch(&mut self) {
        if self.validation.requirements.launch() == LaunchKind::Unspecified {
            let message = "a submission needs a launch: yarn, container, mantis, task or submitter";
            self.violations
                .push(Violation::new("job.launch", "LAUNCH_MISSING", message));
        }
    }

    /// Fails with the violations, if there are any.
    pub fn check_valid(&self) -> Result<()> {
        if self.violations.is_empty() {
            Ok(())
        } else {
            Err(Error::Invalid(self.violations.clone()))
        }
    }

    /// The limit that rejects the job as a new submission, where limits are enforced.
    pub fn find_limit_rejection(&self) -> Option<LimitRejection> {
        let queue = &self.placement.as_ref()?.queue;
        if let Some(infeasibility) = &self.validation.infeasibility {
            let error = Error::Invalid(vec![infeasibility.violation.clone()]);
            return Some(LimitRejection {
                kind: Some(infeasibility.kind),
                error,
            });
        }

        let error =
            application_limits::check_new_application(&self.state, queue, &self.definition.user)
                .err()?;
        Some(LimitRejection { kind: None, error })
    }

    /// Checks the limits for a pending job that moves into the queue from another.
    pub fn check_move(&self) -> Result<()> {
        if let Some(infeasibility) = &self.validation.infeasibility {
            return Err(Error::Invalid(vec![infeasibility.violation.clone()]));
        }
        application_limits::check_queue_applications(
            &self.state,
            self.get_queue(),
            &self.definition.user,
        )
    }

    pub fn get_request(&self) -> QuotaRequest<'_> {
        let requirements = &self.validation.requirements;
        QuotaRequest::from_definition(self.definition, self.get_queue(), requirements)
    }

    /// The job's decision with limits enforced. Placement must have succeeded.
    pub fn evaluate_decision(&self) -> Decision {
        explain::evaluate_job(&self.state, &self.get_request())
    }

    pub fn into_admitted(self) -> Result<AdmittedJob> {
        let placement = match self.placement {
            Some(placement) if self.violations.is_empty() => placement,
            _ => return Err(Error::Invalid(self.violations)),
        };
        let new_queues = match self.state {
            Cow::Owned(state) => Some(state.queues),
            Cow::Borrowed(_) => None,
        };

        Ok(AdmittedJob {
            queue: placement.queue,
            requirements: self.validation.requirements,
            max_runtime_ms: self.validation.max_runtime_ms,
            new_queues,
        })
    }

    pub fn into_dry_run(mut self) -> DryRun {
        let decision = self.placement.as_ref().map(|_| self.evaluate_decision());
        let limit_rejection = self.find_limit_rejection();
        let mut rejecting_limit = None;
        let mut bypasses_limits = false;

        if self.state.is_observed(self.get_queue()) {
            bypasses_limits = decision.as_ref().is_some_and(|decision| {
                let is_blocked = limit_rejection.is_some() || decision.pending_reason.is_some();
                is_blocked && is_assignable_without_limits(decision)
            });
        } else if let Some(rejection) = limit_rejection {
            rejecting_limit = rejection.kind;
            self.violations.extend(to_violations(rejection.error));
        }
        if let Err(error) = application_limits::check_pending_count(&self.state) {
            self.violations.extend(to_violations(error));
        }

        DryRun {
            violations: self.violations,
            decision,
            placement_rule: self
                .placement
                .map_or_default(|placement| placement.explanation),
            rejecting_limit,
            bypasses_limits,
        }
    }
}

fn is_assignable_without_limits(decision: &Decision) -> bool {
    let has_cluster = decision
        .clusters
        .iter()
        .any(|choice| choice.share.is_ok_and(|share| share > 0.0));
    let is_paused = matches!(decision.pending_reason, Some(PendingReason::Paused { .. }));
    has_cluster && !is_paused && !decision.total_request.is_zero()
}

/// A dry run reports a full queue as a violation of `job.queue`, like a failed placement.
fn to_violations(error: Error) -> Vec<Violation> {
    match error {
        Error::Exhausted {
            reason, message, ..
        } => vec![Violation::new("job.queue", reason, message)],
        other => other.into_violations(),
    }
}
