//! The ResourceManager's report on an application.

use serde::Deserialize;

use super::{measurement::CustomResourceSeconds, rest_types::ResourceInfo};
use crate::{
    job::{JobId, Measurement},
    resources::{ResourceTime, Resources},
};

/// The response of `/apps`.
#[derive(Deserialize)]
pub struct ApplicationListResponse {
    apps: Option<ApplicationList>,
}

#[derive(Deserialize)]
struct ApplicationList {
    #[serde(default)]
    app: Vec<Application>,
}

impl ApplicationListResponse {
    pub fn into_applications(self) -> Vec<Application> {
        self.apps.map_or_else(Vec::new, |list| list.app)
    }
}

/// The response of `/apps/ID`.
#[derive(Deserialize)]
pub struct ApplicationResponse {
    pub app: Application,
}

/// In lifecycle order.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum ApplicationState {
    #[default]
    New,
    NewSaving,
    Submitted,
    Accepted,
    Running,
    Finished,
    Failed,
    Killed,
}

/// If the ACLs deny the reader access, all times and allocations are zero.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Application {
    pub id: String,
    pub user: String,
    pub queue: String,
    pub state: ApplicationState,
    pub final_status: String,
    pub diagnostics: String,
    /// The NodeManager's page for the logs of the ApplicationMaster's container, once it has one.
    #[serde(rename = "amContainerLogs")]
    pub log_url: String,
    pub application_type: String,
    application_tags: String,
    pub started_time: i64,
    launch_time: i64,
    pub finished_time: i64,
    #[serde(rename = "allocatedMB")]
    allocated_mb: i64,
    allocated_v_cores: i64,
    pub running_containers: i64,
    memory_seconds: Option<i64>,
    vcore_seconds: i64,
    resource_seconds_map: Option<CustomResourceSeconds>,
    unmanaged_application: bool,
    resource_info: Option<ResourceUsageInfo>,
    /// The report is from an earlier poll, and not from the latest.
    #[serde(skip)]
    pub is_stale: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceUsageInfo {
    resource_usages_by_partition: Vec<PartitionUsageInfo>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PartitionUsageInfo {
    partition_name: String,
    used: ResourceInfo,
    #[serde(rename = "amUsed")]
    master: ResourceInfo,
}

pub struct PartitionUsage<'a> {
    pub partition: &'a str,
    pub used: Resources,
}

impl Application {
    pub fn is_unfinished(&self) -> bool {
        self.state <= ApplicationState::Running
    }

    /// A shell command never registers as an ApplicationMaster, so it remains `ACCEPTED` while it runs.
    pub fn has_started(&self) -> bool {
        self.state == ApplicationState::Running
            || self.launch_time > 0
            || self.diagnostics.contains("AM container is launched")
    }

    /// Whether the application counts against `max-parallel-apps`. One that this limit blocks has
    /// no diagnostics.
    pub fn is_runnable(&self) -> bool {
        self.is_activated() || self.diagnostics.contains("is not yet activated")
    }

    /// Whether its ApplicationMaster counts against the queue's share.
    fn is_activated(&self) -> bool {
        self.has_started()
            || self.running_containers > 0
            || self.diagnostics.contains("Application is Activated")
    }

    /// Whether [`Self::get_master_usage`] is only an estimate in a report that has no `resourceInfo`.
    pub fn needs_master_details(&self) -> bool {
        self.is_activated() && !self.unmanaged_application && self.running_containers != 1
    }

    /// The resources that its ApplicationMaster counts against the queue's share.
    pub fn get_master_usage(&self) -> PartitionUsage<'_> {
        let mut master = PartitionUsage {
            partition: "",
            used: Resources::ZERO,
        };
        if !self.is_activated() || self.unmanaged_application {
            return master;
        }

        let Some(usage_info) = &self.resource_info else {
            let container_count = self.running_containers.max(1);
            let total = self.compute_total_usage();
            master.used = total.zip_with(&Resources::ZERO, |amount, _| amount / container_count);
            return master;
        };
        let usages = usage_info.resource_usages_by_partition.iter();
        usages
            .map(|usage| PartitionUsage {
                partition: &usage.partition_name,
                used: usage.master.to_resources(),
            })
            .find(|usage| !usage.used.is_zero())
            .unwrap_or(master)
    }

    /// The launch time of its first container, or else its submission time.
    pub fn get_launch_time_ms(&self) -> i64 {
        self.launch_time.max(self.started_time)
    }

    /// The usage of all its containers so far; `None` if ACLs hide it.
    pub fn get_measured_usage(&self) -> Option<ResourceTime> {
        let memory_seconds = self.memory_seconds.filter(|_| self.started_time > 0)?;
        let mut resource_seconds = Resources::new(memory_seconds.max(0), self.vcore_seconds.max(0));
        if let Some(custom) = &self.resource_seconds_map {
            resource_seconds += custom.amounts();
        }
        Some(ResourceTime::from_resource_seconds(&resource_seconds))
    }

    /// The usage measurement in this report, for the attempt that the application runs.
    pub fn get_measurement(&self) -> Measurement {
        match self.get_measured_usage() {
            None => Measurement::Absent,
            Some(_) if self.is_unfinished() => Measurement::Allocation,
            Some(usage) => Measurement::Total(usage),
        }
    }

    /// Yields the id of each job whose tag the application has.
    pub fn iter_tagged_job_ids(&self) -> impl Iterator<Item = JobId> {
        self.application_tags.split(',').filter_map(JobId::from_tag)
    }

    pub fn list_partition_usage(&self) -> Vec<PartitionUsage<'_>> {
        let Some(usage_info) = &self.resource_info else {
            let used = Resources::new(self.allocated_mb.max(0), self.allocated_v_cores.max(0));
            return vec![PartitionUsage {
                partition: "",
                used,
            }];
        };

        usage_info
            .resource_usages_by_partition
            .iter()
            .map(|usage| PartitionUsage {
                partition: &usage.partition_name,
                used: usage.used.to_resources(),
            })
            .collect()
    }

    pub fn compute_total_usage(&self) -> Resources {
        let mut total = Resources::ZERO;
        for usage in self.list_partition_usage() {
            total += &usage.used;
        }
        total
    }
}
