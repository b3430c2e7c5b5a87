//! The REST API of the fake ResourceManager, under `/ws/v1/cluster/`. Entry point: [`route_request`].

use std::collections::HashMap;

use axum::{
    Json,
    body::Bytes,
    http::{Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    application::{Application, ReportOptions},
    flavor::{Release, Scheduler},
    nodes,
    state::{HaState, YarnState},
    submission::{SubmitOutcome, apply_submission},
};

pub struct RestRequest {
    pub method: Method,
    /// The path after `/ws/v1/cluster/`.
    pub path: String,
    pub query: HashMap<String, String>,
    /// The `Authorization` header; empty if there is none.
    pub authorization: String,
    pub body: Bytes,
}

impl RestRequest {
    /// Returns an empty string for an absent parameter.
    fn get_parameter(&self, name: &str) -> &str {
        self.query.get(name).map_or("", String::as_str)
    }

    fn get_effective_user(&self) -> &str {
        match self.query.get("doAs") {
            Some(user) => user,
            None => self.get_parameter("user.name"),
        }
    }

    fn includes_resource_info(&self) -> bool {
        !self.get_parameter("deSelects").contains("resourceInfo")
    }

    /// Returns whether the comma-separated parameter `name` is absent or contains one of `values`.
    fn matches_any(&self, name: &str, values: &[&str]) -> bool {
        let filter = self.get_parameter(name);
        filter.is_empty() || filter.split(',').any(|value| values.contains(&value))
    }

    fn matches_app(&self, app: &Application) -> bool {
        let parse_time = |name, default: i64| self.get_parameter(name).parse().unwrap_or(default);
        let start_time_range =
            parse_time("startedTimeBegin", 0)..=parse_time("startedTimeEnd", i64::MAX);

        self.matches_any("states", &[app.state])
            && self.matches_any("applicationTags", &app.list_tags())
            && start_time_range.contains(&app.start_time_ms)
            && app.finish_time_ms >= parse_time("finishedTimeBegin", 0)
    }
}

/// Serves `request` as a ResourceManager in `ha_state`. `None` means that no response is ever sent.
pub fn route_request(
    state: &mut YarnState,
    ha_state: HaState,
    request: &RestRequest,
) -> Option<Response> {
    let segments: Vec<_> = request.path.split('/').collect();
    let user = request.get_effective_user();
    let is_recovered = ha_state != HaState::Initializing;

    if segments == ["metrics"]
        && let Some(poll_hook) = state.poll_hook
    {
        poll_hook(state);
    }
    if !is_recovered && segments != ["info"] {
        state.premature_request_count += 1;
    }

    let response = match segments[..] {
        ["info"] => get_cluster_info(state, ha_state),
        _ if ha_state == HaState::Standby => StatusCode::TEMPORARY_REDIRECT.into_response(),
        ["get-rm-node-labels"] if state.release >= Release::V3_4 => {
            Json(nodes::build_partitions(state)).into_response()
        }
        _ if state.forbidden_user == Some(user) => {
            build_error_response(403, "not allowed to impersonate")
        }
        ["scheduler"] if state.scheduler != Scheduler::Capacity => {
            let scheduler_type = format!("{:?}", state.scheduler).to_lowercase() + "Scheduler";
            Json(json!({ "scheduler": { "schedulerInfo": { "type": scheduler_type } } }))
                .into_response()
        }
        ["scheduler"] => get_scheduler_info(state),
        ["", "conf"] => get_site_properties(state),
        ["metrics"] => Json(nodes::build_metrics(state)).into_response(),
        ["get-node-labels"] => Json(nodes::build_node_labels(state)).into_response(),
        ["nodes"] => Json(nodes::build_node_list(state)).into_response(),
        ["apps"] if request.body.is_empty() => list_apps(state, ha_state, request),
        ["apps"] => return submit_app(state, request),
        ["apps", app_id] if is_recovered && let Some(app) = state.find_app(app_id) => {
            let report = app.build_report(ReportOptions {
                is_redacted: state.redacts_reports,
                includes_resource_info: request.includes_resource_info(),
            });
            Json(json!({ "app": report })).into_response()
        }
        ["apps", app_id, "state"]
            if is_recovered && let Some(app) = state.find_app(app_id).cloned() =>
        {
            kill_app(state, &app, user)
        }
        _ => build_error_response(404, "not found"),
    };
    Some(response)
}

fn get_cluster_info(state: &YarnState, ha_state: HaState) -> Response {
    let cluster_info = json!({
        "id": state.cluster_timestamp,
        "state": "STARTED",
        "resourceManagerVersion": state.release.version(),
        "haState": format!("{ha_state:?}").to_uppercase(),
    });
    Json(json!({ "clusterInfo": cluster_info })).into_response()
}

fn list_apps(state: &mut YarnState, ha_state: HaState, request: &RestRequest) -> Response {
    let user = request.get_effective_user();
    let is_recovered = ha_state != HaState::Initializing;

    let mut reports = Vec::new();
    for app in &state.apps {
        let is_visible = !state.filters_by_user || app.user == user;
        if is_recovered && is_visible && request.matches_app(app) {
            reports.push(app.build_report(ReportOptions {
                is_redacted: state.redacts_reports && app.user != user,
                includes_resource_info: request.includes_resource_info(),
            }));
        }
    }

    if request.get_parameter("states").contains("RUNNING") {
        state.list_sizes.push(reports.len());
    }

    let apps = if reports.is_empty() {
        json!({})
    } else {
        json!({ "app": reports })
    };
    Json(json!({ "apps": apps })).into_response()
}

fn submit_app(state: &mut YarnState, request: &RestRequest) -> Option<Response> {
    let user = request.get_effective_user();
    let body: Value = serde_json::from_slice(&request.body).unwrap();
    if body["application-id"] == "" {
        return Some(build_error_response(400, "Could not parse application id"));
    }
    let local_resources = &body["am-container-spec"]["local-resources"]["entry"];
    if state.release == Release::V2_10 && *local_resources == json!([]) {
        return Some(build_error_response(500, "NullPointerException"));
    }

    match apply_submission(state, user, body) {
        SubmitOutcome::Accepted => Some(StatusCode::ACCEPTED.into_response()),
        SubmitOutcome::Error(status, message) => Some(build_error_response(status, message)),
        SubmitOutcome::Delayed => Some(StatusCode::GATEWAY_TIMEOUT.into_response()),
        SubmitOutcome::ResponseLost => None,
    }
}

fn kill_app(state: &mut YarnState, app: &Application, user: &str) -> Response {
    if app.user != user && !state.ignores_users {
        return (StatusCode::FORBIDDEN, "Unauthorized attempt to kill").into_response();
    }
    if !app.is_unfinished() {
        return Json(json!({ "state": app.state })).into_response();
    }

    state.finish_app(&app.id, "KILLED", "KILLED", "killed by its user");
    (StatusCode::ACCEPTED, Json(json!({ "state": "KILLING" }))).into_response()
}

fn get_site_properties(state: &YarnState) -> Response {
    if state.site_properties.is_empty() {
        return (StatusCode::FORBIDDEN, [(header::CONNECTION, "close")]).into_response();
    }

    let properties = state.site_properties.iter();
    let entries: Vec<_> = properties
        .map(|(key, value)| json!({ "key": key, "value": value }))
        .collect();
    Json(json!({ "properties": entries })).into_response()
}

/// The leaves have equal capacities. The parent queue `users` creates its children automatically.
fn get_scheduler_info(state: &YarnState) -> Response {
    let capacity_percent = 100.0 / state.queues.len() as f64;
    let partition_capacity = json!({
        "partitionName": "",
        "capacity": capacity_percent,
        "absoluteCapacity": capacity_percent,
        "weight": -1.0,
        "maxCapacity": 100.0,
        "absoluteMaxCapacity": 100.0,
        "usedCapacity": "NaN",
    });

    let mut queues = Vec::new();
    for queue in &state.queues {
        let mut leaf = json!({
            "queueName": queue.name,
            "state": queue.state,
            "maxApplications": 5000,
            "maxApplicationsPerUser": 500,
            "userLimit": 25.0,
            "defaultPriority": state.default_priority,
            "userLimitFactor": 2.0,
            "capacities": { "queueCapacitiesByPartition": [partition_capacity] },
        });
        for (name, value) in state.extra_queue_fields.as_object().into_iter().flatten() {
            leaf[name] = value.clone();
        }
        queues.push(leaf);
    }
    let user_queues: Vec<_> = state
        .user_queues
        .iter()
        .map(|name| json!({ "queueName": name, "maxApplications": 5000 }))
        .collect();
    queues.push(json!({
        "queueName": "users",
        "state": "RUNNING",
        "autoCreationEligibility": "flexible",
        "queues": { "queue": user_queues },
    }));

    let root_capacity = json!({ "absoluteCapacity": 100.0, "absoluteMaxCapacity": 100.0 });
    let root_queue = json!({
        "queueName": "root",
        "capacities": { "queueCapacitiesByPartition": [root_capacity] },
        "queues": { "queue": queues },
    });
    Json(json!({ "scheduler": { "schedulerInfo": root_queue } })).into_response()
}

fn build_error_response(status: u16, message: &str) -> Response {
    let status = StatusCode::from_u16(status).unwrap();
    let headers = [(header::SET_COOKIE, "hadoop.auth=x")];
    let body = json!({ "RemoteException": { "exception": "Exception", "message": message } });
    (status, headers, Json(body)).into_response()
}
