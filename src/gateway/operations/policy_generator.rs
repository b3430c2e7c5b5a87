//! Generates routing policies from the clusters' load: on a call, and at an interval.

use std::sync::Arc;

use tracing::{info, warn};

use super::{admission::CallContext, audit_details::Change, operation::Operation};
use crate::{
    error::Result,
    federation::{self, ClusterLoad},
    gateway::{Batch, Caller, Gateway, Role},
    pb::{self, ClusterState},
    scheduler::SchedulingState,
};

const GENERATOR_NAME: &str = "generator";

pub async fn generate_policies(
    gateway: &Arc<Gateway>,
    context: &CallContext,
    request: pb::GeneratePoliciesRequest,
) -> Result<pb::GeneratePoliciesResponse> {
    context.require_operation(Operation::GeneratePolicies)?;

    let response = run_generator(gateway, request, context.caller().clone()).await?;
    context.record_change(Change::PoliciesGenerated {
        policy_count: response.written_count as usize,
        validate_only: request.validate_only,
    });
    Ok(response)
}

/// Runs the configured generator at its interval, while this replica is the leader. Returns
/// immediately if no generator is configured.
pub async fn run_generator_loop(gateway: Arc<Gateway>) {
    let config = &gateway.config;
    if config.generator.rule.is_none() {
        return;
    }

    // Without an initial delay, the weights would exclude the clusters that have not reported yet.
    let initial_delay = config
        .generator
        .interval
        .min(config.scheduler.heartbeat_interval * 3);
    tokio::time::sleep(initial_delay).await;

    loop {
        if gateway.get_snapshot().role == Role::Leader {
            run_scheduled_generation(&gateway).await;
        }
        tokio::time::sleep(config.generator.interval).await;
    }
}

async fn run_scheduled_generation(gateway: &Arc<Gateway>) {
    let request = pb::GeneratePoliciesRequest::default();

    match run_generator(gateway, request, Caller::system(GENERATOR_NAME)).await {
        Ok(response) => {
            let written = response.written_count;
            if written > 0 {
                info!(target: "audit", caller = GENERATOR_NAME, written, "generated policies");
            }
        }
        Err(error) => warn!(%error, "policy generation failed"),
    }
}

async fn run_generator(
    gateway: &Arc<Gateway>,
    request: pb::GeneratePoliciesRequest,
    author: Caller,
) -> Result<pb::GeneratePoliciesResponse> {
    let command_gateway = gateway.clone();
    let command = move |batch: &mut Batch| {
        let config = &command_gateway.config;
        let state = batch.scheduler.state();

        let (records, response) = federation::generate_policies(
            &config.generator,
            &request,
            &state.policies,
            &list_declared_leaves(state),
            &list_cluster_loads(state),
            config.params_encoding,
            &batch.build_change_metadata(&author),
        )?;
        batch.scheduler.write_policies(&records);
        Ok(response)
    };

    let (response, _) = gateway.run_command(command).await?;
    Ok(response)
}

fn list_declared_leaves(state: &SchedulingState) -> Vec<&str> {
    let queues = state.queues.config().iter_queues();
    queues
        .filter(|queue| queue.is_leaf && !queue.is_auto_created)
        .map(|queue| &*queue.path)
        .collect()
}

fn list_cluster_loads(state: &SchedulingState) -> Vec<ClusterLoad<'_>> {
    state
        .clusters
        .iter()
        .filter(|cluster| cluster.state() == ClusterState::Active)
        .map(|cluster| ClusterLoad {
            id: cluster.id(),
            pending_apps: cluster.get_pending_applications(),
        })
        .collect()
}
