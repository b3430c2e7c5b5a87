//! The filters of `getApplications`, with a ResourceManager's semantics.

use std::ops::RangeInclusive;

use crate::{
    error::Result,
    gateway::{Caller, operations::arguments::validate_max_count},
    hadoop::pb::{
        ApplicationReport, ApplicationState, GetApplicationsRequest,
        get_applications_request::Scope,
    },
    queue_path::is_within,
    scheduler::SchedulingState,
};

/// The limit on the applications in a response, and on those that one cluster is requested to return.
const MAX_LISTED_APPLICATIONS: usize = 20_000;
/// The limit on the values of all filters of a request.
const MAX_FILTER_VALUES: usize = 1000;

pub(super) struct ApplicationFilter {
    request: GetApplicationsRequest,
    /// The full paths of those of `request.queues` that the gateway has.
    queue_paths: Vec<String>,
}

impl ApplicationFilter {
    pub fn new(request: GetApplicationsRequest, state: &SchedulingState) -> Result<Self> {
        let value_count = request.application_types.len()
            + request.states.len()
            + request.users.len()
            + request.queues.len()
            + request.tags.len();
        validate_max_count("filters", value_count, MAX_FILTER_VALUES)?;

        let queues = request.queues.iter();
        let queue_paths = queues
            .filter_map(|name| Some(state.resolve_queue(name).ok()?.queue.path.to_string()))
            .collect();
        Ok(Self {
            request,
            queue_paths,
        })
    }

    pub fn get_limit(&self) -> usize {
        let limit = self.request.limit.unwrap_or(i64::MAX);
        limit.clamp(0, MAX_LISTED_APPLICATIONS as i64) as usize
    }

    /// A cluster may use different names for the queues, and would count fencing applications against the limit.
    pub fn to_cluster_request(&self) -> GetApplicationsRequest {
        GetApplicationsRequest {
            queues: Vec::new(),
            limit: Some(MAX_LISTED_APPLICATIONS as i64),
            ..self.request.clone()
        }
    }

    pub fn selects_finished_applications(&self) -> bool {
        self.request.states.is_empty() || self.request.states().any(is_final_state)
    }

    /// Whether the request selects only the applications whose details the caller may read.
    pub fn selects_only_viewable(&self) -> bool {
        self.request.scope() == Scope::Viewable
    }

    pub fn matches_report(&self, report: &ApplicationReport, caller: &Caller) -> bool {
        let request = &self.request;
        let has_type = |name: &String| name.eq_ignore_ascii_case(report.application_type());
        let has_tag = |tag: &String| report.tags.contains(&tag.to_lowercase());

        matches_any(&request.states, |state| *state == report.state() as i32)
            && matches_any(&request.application_types, has_type)
            && matches_any(&request.users, |user| user == report.user())
            && matches_any(&request.tags, has_tag)
            && self.matches_queue(report.queue())
            && (request.name.is_none() || request.name == report.name)
            && (request.scope() != Scope::Own || caller.is_user(report.user()))
            && to_time_range(request.start_begin, request.start_end).contains(&report.start_time())
            && to_time_range(request.finish_begin, request.finish_end)
                .contains(&report.finish_time())
    }

    fn matches_queue(&self, queue: &str) -> bool {
        matches_any(&self.request.queues, |name| name == queue)
            || self.queue_paths.iter().any(|path| is_within(queue, path))
    }
}

pub(super) fn is_final_state(state: ApplicationState) -> bool {
    state >= ApplicationState::Finished
}

/// An empty filter matches every application.
fn matches_any<T>(values: &[T], is_match: impl FnMut(&T) -> bool) -> bool {
    values.is_empty() || values.iter().any(is_match)
}

fn to_time_range(begin_ms: Option<i64>, end_ms: Option<i64>) -> RangeInclusive<i64> {
    begin_ms.unwrap_or(0)..=end_ms.unwrap_or(i64::MAX)
}
