//! The requests that create, read, start, stop and remove a Job.
//!
//! Each request that changes a Job tests its UID, so a delayed one cannot affect a later Job that has
//! the same name.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::{
    client::{ApiClient, ApiError, ApiRequest},
    driver_state::DriverState,
    job_view::JobView,
};

pub fn format_jobs_path(namespace: &str) -> String {
    format!("/apis/batch/v1/namespaces/{namespace}/jobs")
}

pub fn format_job_path(namespace: &str, name: &str) -> String {
    format!("{}/{name}", format_jobs_path(namespace))
}

/// Without `Strict`, the API server would ignore a misspelt field of the operator's template.
pub async fn create_job(
    client: &ApiClient,
    namespace: &str,
    manifest: &Value,
) -> Result<JobView, ApiError> {
    let path = format!("{}?fieldValidation=Strict", format_jobs_path(namespace));
    let request = ApiRequest::new(Method::POST, path).with_json_body(manifest);
    client.send_request(request).await
}

pub async fn find_job(
    client: &ApiClient,
    namespace: &str,
    name: &str,
) -> Result<Option<JobView>, ApiError> {
    let request = ApiRequest::new(Method::GET, format_job_path(namespace, name));
    match client.send_request(request).await {
        Ok(view) => Ok(Some(view)),
        Err(failure) if failure.is_object_missing => Ok(None),
        Err(failure) => Err(failure),
    }
}

/// Applies only to a Job whose spec has never changed, so it has no effect after a start or a stop.
pub async fn start_job(client: &ApiClient, state: &DriverState) -> Result<JobView, ApiError> {
    let operations = vec![
        json!({ "op": "test", "path": "/metadata/generation", "value": 1 }),
        json!({ "op": "replace", "path": "/spec/suspend", "value": false }),
    ];
    let path = format_job_path(&state.namespace, &state.name);
    patch_job(client, path, &state.uid, operations).await
}

/// Sets the deadline to zero, after which the Job terminates its pods and creates no more. Deleting
/// the Job instead would race with the creation of a pod.
pub async fn stop_job(client: &ApiClient, view: &JobView) -> Result<JobView, ApiError> {
    let mut operations =
        vec![json!({ "op": "add", "path": "/spec/activeDeadlineSeconds", "value": 0 })];
    // The Job controller evaluates no deadline while a Job is suspended.
    if view.was_suspended_after_start {
        operations.push(json!({ "op": "replace", "path": "/spec/suspend", "value": false }));
    }
    let path = format_job_path(&view.namespace, &view.name);
    patch_job(client, path, &view.uid, operations).await
}

/// Sets `ttlSecondsAfterFinished`, so that the cluster deletes the Job and its pods `ttl` after it finished.
pub async fn set_job_ttl(
    client: &ApiClient,
    view: &JobView,
    ttl: Duration,
) -> Result<JobView, ApiError> {
    let operations = vec![
        json!({ "op": "add", "path": "/spec/ttlSecondsAfterFinished", "value": ttl.as_secs() }),
    ];
    let path = format_job_path(&view.namespace, &view.name);
    patch_job(client, path, &view.uid, operations).await
}

/// Fails with 409 if the Job has changed since `view`, so a success proves that `view` was its last state.
pub async fn delete_unchanged_job(client: &ApiClient, view: &JobView) -> Result<(), ApiError> {
    let preconditions = json!({ "uid": view.uid, "resourceVersion": view.resource_version });
    let path = format_job_path(&view.namespace, &view.name);
    client.delete_with_preconditions(&path, preconditions).await
}

async fn patch_job(
    client: &ApiClient,
    path: String,
    uid: &str,
    mut operations: Vec<Value>,
) -> Result<JobView, ApiError> {
    let uid_test = json!({ "op": "test", "path": "/metadata/uid", "value": uid });
    operations.insert(0, uid_test);

    let request = ApiRequest::new(Method::PATCH, path).with_json_body(&operations.into());
    client.send_request(request).await
}
