//! The `ApplicationClientProtocol` of the fake ResourceManager. Entry point: [`route_call`].

use prost::Message;
use schedgate::testing::hadoop::{ApplicationId, pb};
use serde_json::{Map, Value, json};

use super::{
    application::Application,
    state::{RpcCall, RpcResponse, YarnState},
    submission::{SubmitOutcome, apply_submission},
};

const YARN_EXCEPTION: &str = "org.apache.hadoop.yarn.exceptions.YarnException";
const NOT_FOUND_EXCEPTION: &str = "org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException";

pub enum RpcOutcome {
    Response(RpcResponse),
    NoResponse,
    Disconnect,
}

pub fn route_call(state: &mut YarnState, call: &RpcCall) -> RpcOutcome {
    if state.is_unresponsive {
        return RpcOutcome::NoResponse;
    }
    if let Some(response) = state.rpc_responses.get(&call.method) {
        return RpcOutcome::Response(response.clone());
    }

    RpcOutcome::Response(match call.method.as_str() {
        "submitApplication" => return submit_app(state, call),
        "getNewApplication" => Ok(create_application_id(state)),
        "getApplicationReport" => find_requested_app(state, call).map(|app| {
            let report = Some(build_report(app));
            pb::GetApplicationReportResponse { report }.encode_to_vec()
        }),
        "getApplications" => {
            let applications = state.apps.iter().map(build_report).collect();
            Ok(pb::GetApplicationsResponse { applications }.encode_to_vec())
        }
        "forceKillApplication" => kill_app(state, call),
        method => build_exception("org.apache.hadoop.ipc.RpcNoSuchMethodException", method),
    })
}

fn build_exception(class_name: &str, message: &str) -> RpcResponse {
    Err((class_name.to_owned(), message.to_owned()))
}

fn create_application_id(state: &YarnState) -> Vec<u8> {
    let application_id = ApplicationId {
        cluster_timestamp: state.cluster_timestamp,
        sequence_number: state.rpc_calls.len() as i32,
    };
    let response = pb::GetNewApplicationResponse {
        application_id: Some(application_id.into()),
        ..Default::default()
    };
    response.encode_to_vec()
}

fn submit_app(state: &mut YarnState, call: &RpcCall) -> RpcOutcome {
    let request = pb::SubmitApplicationRequest::decode(call.request.as_slice()).unwrap();
    let body = to_rest_body(&request.context.unwrap());

    RpcOutcome::Response(match apply_submission(state, &call.user, body) {
        SubmitOutcome::Accepted => Ok(Vec::new()),
        SubmitOutcome::Error(400..500, message) => build_exception(YARN_EXCEPTION, message),
        SubmitOutcome::Error(_, message) => build_exception("java.io.IOException", message),
        SubmitOutcome::Delayed => return RpcOutcome::Disconnect,
        SubmitOutcome::ResponseLost => return RpcOutcome::NoResponse,
    })
}

/// Reads the application id from field 1 of the request.
fn find_requested_app<'a>(
    state: &'a YarnState,
    call: &RpcCall,
) -> Result<&'a Application, (String, String)> {
    let request = pb::GetApplicationReportRequest::decode(call.request.as_slice()).unwrap();
    let app_id = ApplicationId::from(request.application_id.unwrap()).to_string();
    let app = state.find_app(&app_id);
    app.ok_or((NOT_FOUND_EXCEPTION.to_owned(), app_id))
}

fn kill_app(state: &mut YarnState, call: &RpcCall) -> RpcResponse {
    let app = find_requested_app(state, call)?.clone();
    if app.user != call.user {
        return build_exception(YARN_EXCEPTION, "cannot perform operation MODIFY_APP");
    }
    if app.is_unfinished() {
        state.finish_app(&app.id, "KILLED", "KILLED", "killed by its user");
    }

    let is_kill_completed = Some(!app.is_unfinished());
    Ok(pb::KillApplicationResponse { is_kill_completed }.encode_to_vec())
}

fn build_report(app: &Application) -> pb::ApplicationReport {
    let get_text = |field: &str| app.submission[field].as_str().map(str::to_owned);
    let state = pb::ApplicationState::from_str_name(&format!("APPLICATION_STATE_{}", app.state));
    let final_status =
        pb::FinalStatus::from_str_name(&format!("FINAL_STATUS_{}", app.final_status));

    pb::ApplicationReport {
        application_id: Some(app.id.parse::<ApplicationId>().unwrap().into()),
        user: Some(app.user.clone()),
        queue: Some(app.queue.clone()),
        name: get_text("application-name"),
        application_type: get_text("application-type"),
        state: state.map(Into::into),
        final_status: final_status.map(Into::into),
        diagnostics: Some(app.diagnostics.clone()),
        start_time: Some(app.start_time_ms),
        finish_time: Some(app.finish_time_ms),
        tags: app.list_tags().into_iter().map(str::to_owned).collect(),
        ..Default::default()
    }
}

/// Returns the equivalent REST submission, with the extension `gpus`.
fn to_rest_body(context: &pb::ApplicationSubmissionContext) -> Value {
    let master_request = context.am_resource_requests.first();
    let resource = master_request
        .and_then(|request| request.capability.clone())
        .or(context.resource.clone())
        .unwrap_or_default();
    let mut values = resource.values.iter();
    let gpus = values.find(|value| value.key == "yarn.io/gpu");

    let container = context.am_container_spec.clone().unwrap_or_default();
    let local_resources = container.local_resources.iter().map(to_rest_resource);
    let environment: Map<_, _> = container
        .environment
        .iter()
        .map(|entry| (entry.key().to_owned(), entry.value().into()))
        .collect();

    json!({
        "application-id": ApplicationId::from(context.application_id.unwrap()).to_string(),
        "application-name": context.name(),
        "application-type": context.application_type(),
        "queue": context.queue(),
        "priority": context.priority.map(|priority| priority.priority()),
        "max-app-attempts": context.max_app_attempts,
        "resource": { "memory": resource.memory_mb(), "vCores": resource.virtual_cores() },
        "gpus": gpus.map(pb::ResourceInformation::value),
        "application-tags": { "tag": context.tags },
        "app-node-label-expression": context.node_label_expression,
        "am-container-node-label-expression": master_request.map(pb::ResourceRequest::node_label_expression),
        "am-container-spec": {
            "commands": { "command": container.command },
            "environment": environment,
            "local-resources": { "entry": local_resources.collect::<Vec<_>>() },
        },
    })
}

fn to_rest_resource(entry: &pb::LocalResourceEntry) -> Value {
    let resource = entry.value.as_ref().unwrap();
    let url = resource.url.as_ref().unwrap();
    let value = json!({
        "resource": format!("{}://{}{}", url.scheme(), url.host(), url.file()),
        "type": resource.r#type().as_str_name(),
        "visibility": resource.visibility().as_str_name(),
        "size": resource.size(),
        "timestamp": resource.timestamp(),
    });
    json!({ "key": entry.key(), "value": value })
}
