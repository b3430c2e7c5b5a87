//! The requests that change objects, with the preconditions and status codes of a real API server.

use serde_json::{Value, json};

use super::{
    job_controller::list_job_pods,
    object_store::{ObjectStore, Resource, get_name},
    pods::delete_pod,
    state::{ApiRequest, ApiState, KueueMode},
};

/// A status code and a message.
pub type Failure = (u16, &'static str);

pub fn create_job(
    state: &mut ApiState,
    namespace: &str,
    request: &ApiRequest,
) -> Result<Value, Failure> {
    let mut job = request.body.clone();
    job["metadata"]["namespace"] = json!(namespace);
    job["metadata"]["generation"] = json!(1);
    match state.kueue_mode {
        KueueMode::Absent => {}
        KueueMode::AddsLabel => {
            job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = json!("default");
        }
        KueueMode::Suspends => job["spec"]["suspend"] = json!(true),
    }

    let store = &mut state.store;
    if store
        .find_object(Resource::Jobs, namespace, get_name(&job))
        .is_some()
    {
        Err((409, "already exists"))
    } else if request.is_dry_run() {
        Ok(job)
    } else {
        Ok(store.put_object(Resource::Jobs, job))
    }
}

/// Applies a JSON patch. The generation changes only with the spec.
pub fn patch_job(
    store: &mut ObjectStore,
    previous: &Value,
    patch: &Value,
) -> Result<Value, Failure> {
    let mut job = previous.clone();
    for operation in patch.as_array().unwrap() {
        let path = operation["path"].as_str().unwrap();
        let (parent_path, key) = path.rsplit_once('/').unwrap();
        let field = &mut job.pointer_mut(parent_path).unwrap()[key];

        match operation["op"].as_str().unwrap() {
            "test" if *field == operation["value"] => {}
            "add" => *field = operation["value"].clone(),
            "replace" if !field.is_null() => *field = operation["value"].clone(),
            _ => {
                return Err((
                    422,
                    "the server rejected our request due to an error in our request",
                ));
            }
        }
    }

    if job["spec"] == previous["spec"] {
        return Ok(job);
    }
    job["metadata"]["generation"] = json!(previous["metadata"]["generation"].as_i64().unwrap() + 1);
    Ok(store.put_object(Resource::Jobs, job))
}

/// Without a propagation policy, the pods of a Job are orphaned and continue to run.
pub fn delete_object(
    store: &mut ObjectStore,
    resource: Resource,
    object: Value,
    options: &Value,
) -> Result<Value, Failure> {
    for (key, expected) in options["preconditions"].as_object().into_iter().flatten() {
        if object["metadata"][key] != *expected {
            return Err((409, "precondition failed"));
        }
    }
    if resource == Resource::Pods {
        delete_pod(store, object.clone());
        return Ok(object);
    }

    for mut pod in list_job_pods(store, &object) {
        if options["propagationPolicy"].is_null() {
            pod["metadata"]["ownerReferences"] = json!([]);
            store.put_object(Resource::Pods, pod);
        } else {
            delete_pod(store, pod);
        }
    }
    store.remove_object(resource, &object);
    Ok(json!({"kind": "Status", "status": "Success"}))
}
