//! The handlers that read an application, or only its state, in a ResourceManager's JSON format.

use std::sync::Arc;

use axum::{
    Extension,
    extract::Path,
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::{Value, json};
use tonic::{Status, service::Routes};

use super::PATH_PREFIX;
use crate::{
    api::grpc::{connect::build_response, protocol::Codec},
    error::{Error, Result},
    gateway::{
        Gateway,
        operations::{self, CallContext},
    },
    hadoop::{
        ApplicationId,
        pb::{ApplicationReport, ApplicationState},
    },
    job::JobId,
};

/// An extension of each successful response.
#[derive(Clone, Copy)]
pub struct ApplicationSummary {
    pub job_id: Option<JobId>,
    pub is_finished: bool,
}

type ConvertReport = fn(&ApplicationReport) -> Value;

pub fn add_application_routes(routes: Routes, gateway: &Arc<Gateway>) -> Routes {
    let create_handler = |convert: ConvertReport| {
        let gateway = gateway.clone();
        get(
            move |Extension(context): Extension<CallContext>, Path(id): Path<String>| async move {
                let result = read_application(&gateway, &context, &id, convert).await;
                result.unwrap_or_else(|error| Status::from(error).into_http())
            },
        )
    };

    routes
        .into_axum_router()
        .route(
            &format!("{PATH_PREFIX}{{id}}"),
            create_handler(convert_application),
        )
        .route(
            &format!("{PATH_PREFIX}{{id}}/state"),
            create_handler(|report| json!({ "state": get_state_name(report) })),
        )
        .into()
}

async fn read_application(
    gateway: &Gateway,
    context: &CallContext,
    id: &str,
    convert: ConvertReport,
) -> Result<Response> {
    let id = id
        .parse()
        .map_err(|message: String| Error::invalid("id", "INVALID_APPLICATION_ID", message))?;
    let application = operations::get_application(gateway, context, id).await?;
    let job_id = application.job_id();
    let report = application.into_report();

    let mut response = build_response(Codec::Json, convert(&report).to_string().into());
    response.extensions_mut().insert(ApplicationSummary {
        job_id,
        is_finished: report.state() >= ApplicationState::Finished,
    });
    Ok(response.into_response())
}

fn convert_application(report: &ApplicationReport) -> Value {
    let id = ApplicationId::from(report.application_id.unwrap_or_default());
    let final_status = report.final_status().as_str_name();

    json!({
        "app": {
            "id": id.to_string(),
            "user": report.user(),
            "name": report.name(),
            "queue": report.queue(),
            "state": get_state_name(report),
            "finalStatus": final_status.trim_start_matches("FINAL_STATUS_"),
            "progress": report.progress() * 100.0,
            "trackingUrl": report.tracking_url(),
            "diagnostics": report.diagnostics.as_deref().unwrap_or_default(),
            "applicationType": report.application_type(),
            "applicationTags": report.tags.join(","),
            "priority": report.priority.unwrap_or_default().priority(),
            "startedTime": report.start_time(),
            "launchTime": report.launch_time(),
            "finishedTime": report.finish_time(),
        }
    })
}

fn get_state_name(report: &ApplicationReport) -> &'static str {
    let name = report.state().as_str_name();
    name.trim_start_matches("APPLICATION_STATE_")
}
