//! Reads the revisions of the queue configuration: their list, and the effective properties of one.

use super::{
    admission::CallContext,
    limiter::Workload,
    operation::Operation,
    pagination::{Page, build_token_error},
};
use crate::{
    error::Result,
    gateway::Gateway,
    pb,
    queues::ConfigSource,
    scheduler::{QueueHistory, QueueRevision, diagnostics_to_error},
    store::MAX_PAGE_BYTES,
    text::PropertyList,
};

/// The `revision` of an export that means the latest.
const LATEST_REVISION: i64 = 0;

pub fn list_queue_revisions(
    gateway: &Gateway,
    context: &CallContext,
    request: &pb::ListQueueRevisionsRequest,
) -> Result<pb::ListQueueRevisionsResponse> {
    context.require_operation(Operation::ListQueueRevisions)?;
    let page = Page::new("queue-revisions", request.page_size, &request.page_token)?;

    let snapshot = gateway.get_snapshot();
    let history = &snapshot.state.queue_history;
    let summaries = history
        .iter_revisions_before(page.parse_numeric_key()?.unwrap_or(i64::MAX))
        .map(|revision| revision.summary.clone());
    let revisions = page.collect_items(summaries, |summary| summary.revision.to_string());

    let mut response = pb::ListQueueRevisionsResponse {
        revisions: revisions.items,
        next_page_token: revisions.next_page_token,
        ..Default::default()
    };
    if page.start_after().is_none() {
        response.overrides = history.get_latest().layers.overrides().clone();
        response.boosts = list_boosts(history);
    }
    Ok(response)
}

fn list_boosts(history: &QueueHistory) -> Vec<pb::QueueBoost> {
    let boosts = history.get_latest().layers.boosts().iter();
    boosts
        .map(|boost| pb::QueueBoost {
            revision: boost.revision,
            expire_time: pb::to_timestamp(boost.expire_time_ms),
            properties: boost.properties.clone(),
            remove_properties: boost.removed_keys.clone(),
            replaces_files: boost.files_digest.is_some(),
            revert_error: history
                .revert_errors()
                .get(&boost.revision)
                .cloned()
                .unwrap_or_default(),
        })
        .collect()
}

pub async fn export_queues(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::ExportQueuesRequest,
) -> Result<pb::ExportQueuesResponse> {
    context.require_operation(Operation::ExportQueues)?;

    let history = gateway.get_snapshot().state.queue_history.clone();
    let task = move || {
        let revision = match request.revision {
            LATEST_REVISION => history.get_latest(),
            revision => history.get_revision(revision)?,
        };
        let summary = &revision.summary;
        // A token is bound to the etag, so the pages of two revisions are never concatenated.
        let page = Page::with_filter("queue-export", &summary.etag, 0, &request.page_token)?;

        let document = render_xml(&history, revision)?;
        let start = page.parse_numeric_key()?.unwrap_or(0) as usize;
        let remainder = document.get(start..).ok_or_else(build_token_error)?;
        let length = remainder.floor_char_boundary(MAX_PAGE_BYTES);

        let mut response = pb::ExportQueuesResponse {
            xml: remainder[..length].into(),
            revision: summary.revision,
            etag: summary.etag.clone(),
            next_page_token: String::new(),
        };
        if length < remainder.len() {
            response.next_page_token = page.encode_token(start + length);
        }
        Ok(response)
    };

    context
        .blocking_pool()
        .run_or_reject(Workload::Parsing, context.usage(), task)
        .await?
}

fn render_xml(history: &QueueHistory, revision: &QueueRevision) -> Result<String> {
    let file_set = history.get_file_set(revision.layers.get_files_digest())?;
    let values = ConfigSource::new(&file_set.files, &revision.layers.merge_overrides())
        .collect_values()
        .map_err(|diagnostics| diagnostics_to_error("revision", diagnostics))?;

    let mut properties = PropertyList::default();
    for (key, value) in values {
        properties.add_property(key, value);
    }

    let comment = format!(
        "Revision {} of schedgate's queues.",
        revision.summary.revision
    );
    Ok(String::from_utf8_lossy(&properties.to_xml(&comment)).into_owned())
}
