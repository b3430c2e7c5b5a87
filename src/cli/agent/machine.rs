//! Runs all instances of a job on this machine, and determines the job's result from theirs.

use std::{collections::BTreeMap, iter, time::Duration};

use anyhow::Context;
use futures_util::{StreamExt, stream::FuturesUnordered};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio_util::sync::CancellationToken;

use super::{
    accounts::{Account, AccountPolicy},
    cgroup::CgroupRoot,
    control_channel::{InstanceExit, InstanceSpec},
    environment::build_job_environment,
    gpus::{GpuPool, VISIBLE_DEVICES_VARIABLE},
    instance::{InheritedFiles, Instance},
    lease_record::LeaseRecord,
    orphans::{INSTANCE_ID_VARIABLE, format_instance_id},
    output_tail::{OutputPipe, OutputTail},
};
use crate::{
    pb::{self, EndReason, job_definition::Launch, stage::Size},
    resources::{GPU, ParseOutput, Resources},
};

/// The result of a job that did not succeed.
pub struct JobFailure {
    /// `Cancelled` if the job was stopped through [`JobLaunch::stop_token`].
    pub end_reason: EndReason,
    pub exit_code: Option<u8>,
    /// Private, because it can contain the job's command.
    pub diagnostics: String,
}

impl JobFailure {
    fn from_error(end_reason: EndReason, error: &anyhow::Error) -> Self {
        Self {
            end_reason,
            exit_code: None,
            diagnostics: format!("{error:#}"),
        }
    }

    fn from_stop(exit_code: Option<u8>) -> Self {
        Self {
            end_reason: EndReason::Cancelled,
            exit_code,
            diagnostics: String::new(),
        }
    }
}

/// A leased job, with the agent's handles and callbacks for its instances.
pub struct JobLaunch<'a> {
    pub lease: &'a pb::Lease,
    pub record: &'a LeaseRecord,
    pub output: &'a OutputTail,
    pub stop_token: &'a CancellationToken,
    /// Called when each instance has started.
    pub on_start: &'a dyn Fn(),
}

/// The launch parameters that the instances of one job share.
struct JobTemplate<'a> {
    launch: &'a JobLaunch<'a>,
    job: &'a pb::Job,
    command: &'a [String],
    environment: BTreeMap<String, String>,
    account: Account,
    files: InheritedFiles<'a>,
    instance_count: usize,
}

/// The resources of one instance.
struct InstanceAllocation<'a> {
    index: usize,
    memory_mb: i64,
    gpu_devices: &'a [String],
}

pub struct Machine {
    accounts: AccountPolicy,
    gpus: GpuPool,
    cgroup_root: Option<CgroupRoot>,
    grace_period: Duration,
    /// The soft limit for jobs. The agent raises its own, since it needs descriptors for every instance.
    open_file_limit: u64,
}

impl Machine {
    pub fn new(
        accounts: AccountPolicy,
        gpus: GpuPool,
        cgroup_root: Option<CgroupRoot>,
        grace_period: Duration,
    ) -> anyhow::Result<Self> {
        let (open_file_limit, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
        // macOS rejects an unlimited value. The agent then retains its current limit.
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard_limit, hard_limit);

        Ok(Self {
            accounts,
            gpus,
            cgroup_root,
            grace_period,
            open_file_limit,
        })
    }

    /// Returns when no process of the job remains. The first instance that fails stops the others.
    pub async fn run_job(&self, launch: &JobLaunch<'_>) -> Result<(), JobFailure> {
        let rejected = |error| JobFailure::from_error(EndReason::RejectedByCluster, &error);
        let (job, definition, task) = unpack_lease(launch.lease).map_err(rejected)?;
        let account = self.accounts.resolve_account(&job.user).await;
        let account = account.map_err(rejected)?;

        let requests = list_instance_requests(definition);
        let gpu_count = requests.iter().map(count_gpus).sum();
        let allocation = launch
            .stop_token
            .run_until_cancelled(self.gpus.allocate_devices(gpu_count))
            .await
            .ok_or(JobFailure::from_stop(None))?
            .map_err(rejected)?;

        let tail = launch.output.clone();
        let output_pipe = OutputPipe::open(move |bytes| tail.append_bytes(bytes))
            .context("cannot create the output pipe")
            .map_err(|error| JobFailure::from_error(EndReason::StartFailed, &error))?;
        let template = JobTemplate {
            launch,
            job,
            command: &task.command,
            environment: build_job_environment(launch.lease, task, &account),
            account,
            files: InheritedFiles {
                lock_file: launch.record.lock_file(),
                output_pipe: output_pipe.writer(),
            },
            instance_count: requests.len(),
        };

        let result = self
            .run_instances(&template, &requests, allocation.devices())
            .await;
        output_pipe.close().await;
        result
    }

    async fn run_instances(
        &self,
        template: &JobTemplate<'_>,
        requests: &[Resources],
        mut free_devices: &[String],
    ) -> Result<(), JobFailure> {
        let mut instances = FuturesUnordered::new();
        for (index, request) in requests.iter().enumerate() {
            let (gpu_devices, remaining_devices) = free_devices.split_at(count_gpus(request));
            free_devices = remaining_devices;

            let allocation = InstanceAllocation {
                index,
                memory_mb: request.memory_mb,
                gpu_devices,
            };
            instances.push(self.run_instance(template, allocation));
        }

        let mut job_result = Ok(());
        while let Some(instance_result) = instances.next().await {
            if job_result.is_ok() && instance_result.is_err() {
                template.launch.stop_token.cancel();
                job_result = instance_result;
            }
        }
        job_result
    }

    async fn run_instance(
        &self,
        template: &JobTemplate<'_>,
        allocation: InstanceAllocation<'_>,
    ) -> Result<(), JobFailure> {
        let launch = template.launch;
        if launch.stop_token.is_cancelled() {
            return Err(JobFailure::from_stop(None));
        }

        let exit = match self.start_instance(template, &allocation).await {
            Ok(instance) => {
                let exit = instance.wait_for_exit(launch.stop_token, launch.on_start);
                exit.await
            }
            Err(error) => InstanceExit::StartFailed {
                status: None,
                message: format!("{error:#}"),
            },
        };
        convert_exit(exit, &allocation, template.instance_count)
    }

    async fn start_instance(
        &self,
        template: &JobTemplate<'_>,
        allocation: &InstanceAllocation<'_>,
    ) -> anyhow::Result<Instance> {
        let (job, index) = (template.job, allocation.index);
        let cgroup = match &self.cgroup_root {
            Some(root) => {
                let name = format!("job-{}-{}-{index}", job.id, job.attempt);
                Some(root.create_child(&name, allocation.memory_mb)?)
            }
            None => None,
        };

        let instance_id = format_instance_id(template.launch.record.request_id(), &job.id, index);
        let instance_variables = [
            (INSTANCE_ID_VARIABLE, instance_id.clone()),
            ("SCHEDGATE_INSTANCE_INDEX", index.to_string()),
            (
                "SCHEDGATE_INSTANCE_COUNT",
                template.instance_count.to_string(),
            ),
            (VISIBLE_DEVICES_VARIABLE, allocation.gpu_devices.join(",")),
        ];
        let mut environment = template.environment.clone();
        environment.extend(instance_variables.map(|(name, value)| (name.to_owned(), value)));

        let spec = InstanceSpec {
            command: template.command.to_vec(),
            environment,
            account: template.account.clone(),
            cgroup_directory: cgroup.as_ref().map(|cgroup| cgroup.directory().into()),
            open_file_limit: self.open_file_limit,
            grace_period: self.grace_period,
        };
        Instance::start(&instance_id, &spec, cgroup, template.files).await
    }
}

fn unpack_lease(
    lease: &pb::Lease,
) -> anyhow::Result<(&pb::Job, &pb::JobDefinition, &pb::TaskLaunch)> {
    if let Some(job) = &lease.job
        && let Some(definition) = &job.definition
        && let Some(Launch::Task(task)) = &definition.launch
    {
        return Ok((job, definition, task));
    }
    anyhow::bail!("the agent runs only jobs with the launch `task`")
}

/// Returns the request of each instance, in the order of the stages. The gateway has validated them.
fn list_instance_requests(definition: &pb::JobDefinition) -> Vec<Resources> {
    let mut requests = Vec::new();
    for stage in &definition.stages {
        let request = match &stage.size {
            Some(Size::ResourcesText(text)) => ParseOutput::from_text(text, None).resources,
            Some(Size::Resources(proto)) => {
                Resources::try_from_proto(proto, None).unwrap_or_else(|_| proto.into())
            }
            None => Resources::ZERO,
        };
        requests.extend(iter::repeat_n(request, stage.instances.max(0) as usize));
    }
    requests
}

fn count_gpus(request: &Resources) -> usize {
    request.get_custom(GPU).clamp(0, u32::MAX.into()) as usize
}

fn convert_exit(
    exit: InstanceExit,
    allocation: &InstanceAllocation,
    instance_count: usize,
) -> Result<(), JobFailure> {
    let subject = if instance_count == 1 {
        "the command".to_owned()
    } else {
        format!("instance {}", allocation.index)
    };

    let (end_reason, exit_code, diagnostics) = match exit {
        InstanceExit::Exited(0) => return Ok(()),
        InstanceExit::Stopped(status) => return Err(JobFailure::from_stop(status)),
        // The gateway's own message has the exit code.
        InstanceExit::Exited(status) if instance_count == 1 => {
            (EndReason::Exited, Some(status), String::new())
        }
        InstanceExit::Exited(status) => (
            EndReason::Exited,
            Some(status),
            format!("{subject} exited with code {status}"),
        ),
        InstanceExit::StartFailed { status, message } => (EndReason::StartFailed, status, message),
        InstanceExit::OutOfMemory => (
            EndReason::OutOfMemory,
            None,
            format!(
                "{subject} was killed (out of memory); its limit is {} MiB",
                allocation.memory_mb
            ),
        ),
        InstanceExit::Killed => (
            EndReason::KilledOnCluster,
            None,
            format!("{subject} was stopped, because its supervisor process was killed"),
        ),
    };
    Err(JobFailure {
        end_reason,
        exit_code,
        diagnostics,
    })
}
