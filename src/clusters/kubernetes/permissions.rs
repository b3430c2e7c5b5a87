//! The RBAC permissions that the driver uses, and requests that show which of them it has.
//!
//! `schedgate init` writes its roles from [`PERMISSIONS`], and `schedgate check --live` reviews each one.

use std::fmt;

use http::Method;
use k8s_openapi::api::{
    authentication::v1::SelfSubjectReview, authorization::v1::SelfSubjectAccessReview,
};
use serde_json::json;

use super::client::{ApiClient, ApiRequest};
use crate::clusters::runtime::DriverResult;

pub const PERMISSIONS: [Permission; 6] = [
    Permission {
        scope: Scope::Cluster,
        api_group: "",
        resource: "nodes",
        verbs: &["list", "watch"],
        purpose: "to read the cluster's capacity",
        is_required: true,
    },
    Permission {
        scope: Scope::Cluster,
        api_group: "",
        resource: "pods",
        verbs: &["list", "watch"],
        purpose: "to count usage and read exit codes",
        is_required: true,
    },
    Permission {
        scope: Scope::Namespace,
        api_group: "batch",
        resource: "jobs",
        verbs: &["create", "get", "list", "watch", "patch", "delete"],
        purpose: "to run jobs",
        is_required: true,
    },
    Permission {
        scope: Scope::Namespace,
        api_group: "",
        resource: "pods",
        verbs: &["delete"],
        purpose: "to stop the pods of Spark and of a deleted Job",
        is_required: true,
    },
    Permission {
        scope: Scope::Namespace,
        api_group: "",
        resource: "events",
        verbs: &["list"],
        purpose: "to report the cause when a Job has no pod",
        is_required: false,
    },
    Permission {
        scope: Scope::Namespace,
        api_group: "",
        resource: "pods/log",
        verbs: &["get"],
        purpose: "to store a job's output",
        is_required: false,
    },
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Scope {
    Cluster,
    /// Each namespace in the cluster's settings.
    Namespace,
}

/// One rule of a role.
#[derive(Debug)]
pub struct Permission {
    pub scope: Scope,
    /// Empty for the core group.
    pub api_group: &'static str,
    /// `RESOURCE` or `RESOURCE/SUBRESOURCE`.
    pub resource: &'static str,
    pub verbs: &'static [&'static str],
    /// Completes "the gateway needs it".
    pub purpose: &'static str,
    /// Without an optional permission, jobs still run and finish correctly.
    pub is_required: bool,
}

/// A verb on a resource: the subject of one access review.
#[derive(Clone, Debug, PartialEq)]
pub struct Action {
    pub verb: &'static str,
    pub api_group: &'static str,
    pub resource: &'static str,
    /// `None` for the whole cluster.
    pub namespace: Option<String>,
}

impl Action {
    /// Only a cluster administrator is allowed this.
    pub const WILDCARD: Self = Self {
        verb: "*",
        api_group: "*",
        resource: "*",
        namespace: None,
    };

    /// Whether the identity of `client` may perform the action. The review requires no role.
    pub async fn is_allowed(&self, client: &ApiClient) -> DriverResult<bool> {
        let (resource, subresource) = self.resource.split_once('/').unzip();
        let attributes = json!({
            "verb": self.verb,
            "group": self.api_group,
            "resource": resource.unwrap_or(self.resource),
            "subresource": subresource,
            "namespace": self.namespace,
        });

        let path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
        let request = ApiRequest::new(Method::POST, path)
            .with_json_body(&json!({ "spec": { "resourceAttributes": attributes } }));
        let result = client.send_request(request).await;
        let review: SelfSubjectAccessReview =
            result.map_err(|failure| failure.error.with_public_cause())?;
        Ok(review.status.is_some_and(|status| status.allowed))
    }
}

impl fmt::Display for Action {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.verb, self.resource)?;
        match &self.namespace {
            Some(namespace) => write!(formatter, " in the namespace {namespace}"),
            None => write!(formatter, " in the whole cluster"),
        }
    }
}

impl Permission {
    /// Returns an action for each verb, in `namespace` or else in the whole cluster.
    pub fn iter_actions(&self, namespace: Option<&str>) -> impl Iterator<Item = Action> {
        self.verbs.iter().map(move |verb| Action {
            verb,
            api_group: self.api_group,
            resource: self.resource,
            namespace: namespace.map(str::to_owned),
        })
    }
}

pub fn iter_permissions(scope: Scope) -> impl Iterator<Item = &'static Permission> {
    PERMISSIONS
        .iter()
        .filter(move |permission| permission.scope == scope)
}

/// Returns the name under which the API server authenticates `client`. The review requires no role.
pub async fn fetch_user_name(client: &ApiClient) -> DriverResult<Option<String>> {
    let path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
    let request = ApiRequest::new(Method::POST, path).with_json_body(&json!({}));
    let result = client.send_request(request).await;
    let review: SelfSubjectReview = result.map_err(|failure| failure.error.with_public_cause())?;

    let user = review.status.and_then(|status| status.user_info);
    Ok(user.and_then(|user| user.username))
}
