//! Reads the attempts and the containers of an application from its cluster.

use prost::Message;

use super::{
    error::{ApplicationResult, is_application_not_found},
    forwarding::{ClusterClient, decode_response},
    lookup::Application,
};
use crate::{
    clusters::ForwardError,
    gateway::{
        Gateway,
        operations::{CallContext, Operation},
    },
    hadoop::pb::{AttemptReports, ContainerReports},
};

/// A response that can contain a job's private text.
pub trait ApplicationDetails: Message + Default {
    fn remove_private_text(&mut self);
}

impl ApplicationDetails for AttemptReports {
    fn remove_private_text(&mut self) {
        for report in &mut self.reports {
            report.diagnostics = None;
        }
    }
}

impl ApplicationDetails for ContainerReports {
    fn remove_private_text(&mut self) {
        for report in &mut self.reports {
            report.diagnostics = None;
            report.log_url = None;
        }
    }
}

/// Forwards `method`, whose `request` must refer to `application`. Returns `None` for a job whose cluster does not have
/// it or does not respond.
pub async fn read_application_details<M: ApplicationDetails>(
    gateway: &Gateway,
    context: &CallContext,
    application: &Application,
    method: &str,
    request: &[u8],
) -> ApplicationResult<Option<M>> {
    context.require_operation(Operation::GetApplication)?;
    let cluster_id = application.cluster_id.as_deref().unwrap_or_default();
    let Some(client) = ClusterClient::find_cluster(gateway, context.caller(), cluster_id) else {
        return Ok(None);
    };

    let response = client.send_read(method, request).await;
    match response.and_then(|bytes| decode_response::<M>(cluster_id, bytes)) {
        Ok(mut details) => {
            if !application.has_readable_text {
                details.remove_private_text();
            }
            Ok(Some(details))
        }
        Err(error) => {
            let is_missing =
                matches!(error, ForwardError::Unavailable(_)) || is_application_not_found(&error);
            if is_missing && application.job.is_some() {
                return Ok(None);
            }
            Err(error.into())
        }
    }
}
