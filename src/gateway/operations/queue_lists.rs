//! Lists queues and user limits, in the tree's order or by usage.
//!
//! In a list by usage, a page's key starts with the last item's amount. An item whose usage changes between two pages
//! may therefore be listed twice, or not at all.

use std::{cmp::Reverse, ops::Bound};

use super::{
    admission::CallContext,
    arguments::validate_single_line,
    load::parse_metric,
    operation::Operation,
    pagination::{Page, PageItems, build_token_error},
    queues::{ConvertQueue, ConvertUserLimit, QueueUser},
    state_query::{query_state, scan_state},
};
use crate::{
    error::Result,
    gateway::Gateway,
    pb,
    queue_path::is_within,
    queues::MAX_PATH_BYTES,
    scheduler::{LoadMetric, QueueRef, SchedulingState, select_first},
};

const MAX_USER_BYTES: usize = 4096;

pub async fn list_queues(
    gateway: &Gateway,
    context: &CallContext,
    mut request: pb::ListQueuesRequest,
    convert: ConvertQueue<pb::Queue>,
) -> Result<pb::ListQueuesResponse> {
    context.require_operation(Operation::ListQueues)?;
    let overrides = request.assume.take();
    let filter = pb::ListQueuesRequest {
        page_size: 0,
        page_token: String::new(),
        ..request.clone()
    };
    let page = Page::with_filter("queues", &filter, request.page_size, &request.page_token)?;
    validate_single_line("path_contains", &request.path_contains, MAX_PATH_BYTES)?;
    let metric = parse_metric(request.metric.unwrap_or_default())?;

    let is_scan = filter.metric.is_some() || filter.order_by_usage;
    let query = move |state: &SchedulingState| {
        let mut queue_page = list_queue_page(state, &filter, &metric, &page, convert)?;
        if filter.metric.is_some() {
            let counts_by_parent = metric.count_leaves(state);
            for queue in &mut queue_page.items {
                queue.leaf_counts = counts_by_parent.get(&*queue.path).copied();
            }
        }

        let config = state.queues.config();
        let mut response = pb::ListQueuesResponse {
            queues: queue_page.items,
            next_page_token: queue_page.next_page_token,
            queue_count: config.count_queues() as i64,
            ..Default::default()
        };
        if page.start_after().is_none()
            && filter.parent.is_empty()
            && filter.path_contains.is_empty()
        {
            response.findings = config.diagnostics().to_vec();
        }
        Ok(response)
    };

    if is_scan {
        scan_state(gateway, context, overrides, query).await
    } else {
        query_state(gateway, context, overrides, query).await
    }
}

fn list_queue_page(
    state: &SchedulingState,
    filter: &pb::ListQueuesRequest,
    metric: &LoadMetric,
    page: &Page,
    convert: ConvertQueue<pb::Queue>,
) -> Result<PageItems<pb::Queue>> {
    let parent_path = if filter.parent.is_empty() {
        None
    } else {
        Some(&*state.resolve_queue(&filter.parent)?.queue.path)
    };
    let search_term = filter.path_contains.to_lowercase();
    let is_match = |found: &QueueRef| {
        (parent_path.is_none() || parent_path == get_parent_path(*found))
            && (search_term.is_empty() || found.queue.path.to_lowercase().contains(&search_term))
    };

    if !filter.order_by_usage {
        // The iterator starts at the last queue of the previous page.
        let queues = state
            .iter_queues_from(page.start_after())
            .ok_or_else(build_token_error)?
            .skip(usize::from(page.start_after().is_some()))
            .filter(is_match)
            .map(|queue| convert(state, queue));
        return Ok(page.collect_items(queues, |queue| queue.path.clone()));
    }

    let last_key = page.start_after().map(split_amount).transpose()?;
    let all_queues = state.iter_queues_from(None).into_iter().flatten();
    let remaining = all_queues.filter(is_match).filter_map(|found| {
        let path = &*found.queue.path;
        let key = (Reverse(metric.get_queue_usage(state, path)), path);
        (Some(key) > last_key).then_some((key, found))
    });

    // One extra item indicates whether there is a next page.
    let queues = select_first(remaining, page.size() + 1, |(key, _)| *key);
    let queues = queues.into_iter().map(|(_, queue)| convert(state, queue));
    Ok(page.collect_items(queues, |pb::Queue { path, .. }| {
        format!("{}\n{path}", metric.get_queue_usage(state, path))
    }))
}

fn get_parent_path(QueueRef { queue, capacities }: QueueRef<'_>) -> Option<&str> {
    Some(&capacities.config().get_parent(queue)?.path)
}

/// Splits a page's key into its amount and its suffix.
fn split_amount(key: &str) -> Result<(Reverse<i64>, &str)> {
    let (amount, suffix) = key.split_once('\n').ok_or_else(build_token_error)?;
    let amount = amount.parse().map_err(|_| build_token_error())?;
    Ok((Reverse(amount), suffix))
}

/// Lists the users that have jobs in each leaf at or below `request.queue`.
pub async fn list_user_limits(
    gateway: &Gateway,
    context: &CallContext,
    mut request: pb::ListUserLimitsRequest,
    convert: ConvertUserLimit<pb::UserLimit>,
) -> Result<PageItems<pb::UserLimit>> {
    context.require_operation(Operation::ListUserLimits)?;
    let overrides = request.assume.take();
    let filter = pb::ListUserLimitsRequest {
        page_size: 0,
        page_token: String::new(),
        ..request.clone()
    };
    let page = Page::with_filter("limits", &filter, request.page_size, &request.page_token)?;
    validate_single_line("user", &request.user, MAX_USER_BYTES)?;
    let metric = parse_metric(pb::LoadMetric {
        partition: request.partition,
        resource: request.resource,
    })?;
    let user = (!request.user.is_empty())
        .then(|| context.caller().map_user_name(&request.user).into_owned());

    let is_scan = filter.order_by_usage || user.is_some();
    let query = move |state: &SchedulingState| {
        let root_name = if filter.queue.is_empty() {
            "root"
        } else {
            &filter.queue
        };
        let list = UserList {
            state,
            subtree_root: state.resolve_queue(root_name)?,
            user: user.as_deref(),
            metric: &metric,
            is_by_usage: filter.order_by_usage,
        };
        list.list_page(&page, convert)
    };

    if is_scan {
        scan_state(gateway, context, overrides, query).await
    } else {
        query_state(gateway, context, overrides, query).await
    }
}

/// An item's amount, leaf and user.
type UserKey<'a> = (Reverse<i64>, &'a str, &'a str);

/// The users of a subtree's leaves: first the ranked ones, by amount, and then the others, by leaf and name. Only the
/// first group is sorted, so users who have only pending jobs are not read before their page.
struct UserList<'a> {
    state: &'a SchedulingState,
    subtree_root: QueueRef<'a>,
    user: Option<&'a str>,
    metric: &'a LoadMetric,
    /// Otherwise no user is ranked.
    is_by_usage: bool,
}

impl<'a> UserList<'a> {
    fn list_page(
        &'a self,
        page: &'a Page,
        convert: ConvertUserLimit<pb::UserLimit>,
    ) -> Result<PageItems<pb::UserLimit>> {
        let last_key = page.start_after().map(parse_user_key).transpose()?;
        let (ranked, unranked) = match last_key {
            Some((Reverse(0), path, user)) => {
                (Vec::new(), self.iter_unranked(path, Bound::Excluded(user))?)
            }
            _ => (
                self.list_ranked(last_key, page.size() + 1)?,
                self.iter_unranked(&self.subtree_root.queue.path, Bound::Unbounded)?,
            ),
        };

        let partition = self.metric.partition.as_str();
        let limits = ranked.into_iter().chain(unranked).map(|(leaf, user)| {
            convert(
                self.state,
                QueueUser {
                    leaf,
                    partition,
                    user,
                },
            )
        });
        Ok(
            page.collect_items(limits, |pb::UserLimit { queue, user, .. }| {
                format!("{}\n{queue}\n{user}", self.get_amount(queue, user))
            }),
        )
    }

    /// Returns 0 for a user who is not ranked.
    fn get_amount(&self, leaf: &str, user: &str) -> i64 {
        if self.is_by_usage {
            self.metric.get_user_usage(self.state, leaf, user)
        } else {
            0
        }
    }

    fn list_ranked(
        &self,
        last_key: Option<UserKey>,
        max_count: usize,
    ) -> Result<Vec<(QueueRef<'a>, &'a str)>> {
        if !self.is_by_usage {
            return Ok(Vec::new());
        }

        let mut remaining = Vec::new();
        for leaf in self.iter_leaves(&self.subtree_root.queue.path)? {
            let path = &*leaf.queue.path;
            for (user, amount) in self.metric.iter_user_amounts(self.state, path) {
                let key = (Reverse(amount), path, user);
                if self.user.is_none_or(|selected| selected == user) && Some(key) > last_key {
                    remaining.push((key, leaf));
                }
            }
        }
        let items = select_first(remaining.into_iter(), max_count, |(key, _)| *key);
        Ok(items
            .into_iter()
            .map(|((_, _, user), leaf)| (leaf, user))
            .collect())
    }

    /// Starts at `start_user` in the leaf at `start_path`.
    fn iter_unranked(
        &'a self,
        start_path: &'a str,
        start_user: Bound<&'a str>,
    ) -> Result<impl Iterator<Item = (QueueRef<'a>, &'a str)>> {
        let items = self.iter_leaves(start_path)?.flat_map(move |leaf| {
            let is_first_leaf = &*leaf.queue.path == start_path;
            let range = match (self.user, start_user) {
                // The selected user's only item in this leaf was on the previous page.
                (Some(user), Bound::Excluded(_)) if is_first_leaf => {
                    (Bound::Included(user), Bound::Excluded(user))
                }
                (Some(user), _) => (Bound::Included(user), Bound::Included(user)),
                (None, _) if is_first_leaf => (start_user, Bound::Unbounded),
                (None, _) => (Bound::Unbounded, Bound::Unbounded),
            };
            let users = self.state.usage.get_queue(&leaf.queue.path).users();
            users
                .range::<_, str>(range)
                .map(move |(user, _)| (leaf, &**user))
        });
        Ok(items.filter(move |(leaf, user)| self.get_amount(&leaf.queue.path, user) == 0))
    }

    fn iter_leaves(
        &self,
        start_path: &'a str,
    ) -> Result<impl Iterator<Item = QueueRef<'a>> + use<'a>> {
        let root = self.subtree_root.queue;
        let max_queue_count = if root.is_leaf { 1 } else { usize::MAX };
        let queues = self.state.iter_queues_from(Some(start_path));
        Ok(queues
            .ok_or_else(build_token_error)?
            .take(max_queue_count)
            .filter(move |QueueRef { queue, .. }| {
                queue.is_leaf && is_within(&queue.path, &root.path)
            }))
    }
}

fn parse_user_key(key: &str) -> Result<UserKey<'_>> {
    let (amount, suffix) = split_amount(key)?;
    let (path, user) = suffix.split_once('\n').ok_or_else(build_token_error)?;
    Ok((amount, path, user))
}
