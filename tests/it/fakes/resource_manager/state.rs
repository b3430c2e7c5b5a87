//! The state of the fake YARN cluster: its applications, its injected faults and the requests that it received.

use std::collections::HashMap;

use serde_json::Value;

use super::{
    application::Application,
    flavor::{Release, Scheduler},
    proxy::Proxy,
};

const LAUNCH_DIAGNOSTICS: &str =
    "AM container is launched, waiting for AM container to Register with RM";

/// The state of one ResourceManager.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HaState {
    Active,
    Standby,
    /// Its web port is open, but it has not recovered its applications.
    Initializing,
    /// It closes every connection.
    Down,
}

/// A fault that applies to one submit request. `rpc_api` has the equivalents of the HTTP responses.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InjectedFault {
    /// The response is a proxy's 504, and the request is stored for [`YarnState::deliver_delayed_submissions`].
    Delayed,
    /// Like `Delayed`, and the cluster then becomes unresponsive.
    DelayedThenUnresponsive,
    /// The submission is accepted, but the cluster becomes unresponsive before it responds.
    ResponseLost,
    /// The response is 202, and the application remains in `NEW_SAVING`.
    NotPersisted,
    /// The response has this HTTP status and message, and no application is created.
    HttpError(u16, &'static str),
    /// The response is 202, and the application fails with these diagnostics before its first attempt.
    Rejected(&'static str),
    /// The response is 202, and the application remains pending with these diagnostics.
    Pending(&'static str),
}

#[derive(Clone)]
pub struct DelayedSubmission {
    pub user: String,
    pub body: Value,
}

#[derive(Clone, Debug)]
pub struct RpcCall {
    pub user: String,
    pub method: String,
    pub request: Vec<u8>,
}

/// A response message, or an exception's class name and message.
pub type RpcResponse = Result<Vec<u8>, (String, String)>;

pub struct LeafQueue {
    /// The short name.
    pub name: &'static str,
    pub state: &'static str,
}

#[derive(Default)]
pub struct YarnState {
    pub release: Release,
    pub scheduler: Scheduler,
    pub proxy: Proxy,
    /// One entry for each ResourceManager.
    pub ha_states: Vec<HaState>,
    /// Increases with each restart or failover, which closes every connection.
    pub cluster_timestamp: i64,
    clock_ms: i64,
    pub queues: Vec<LeafQueue>,
    /// The short names of the leaves under `root.users`.
    pub user_queues: Vec<&'static str>,
    /// The `default-application-priority` of each of `queues`.
    pub default_priority: i32,
    /// An object whose fields are added to each of `queues` in `/scheduler`.
    pub extra_queue_fields: Value,
    /// The properties that `/conf` serves. If there are none, it fails and closes the connection.
    pub site_properties: Vec<(&'static str, &'static str)>,
    pub node_labels: Vec<&'static str>,
    pub non_exclusive_labels: Vec<&'static str>,
    /// The label of each node, or an empty string. A node has 8,192 MiB and, if it has a label, two GPUs.
    pub nodes: Vec<&'static str>,
    /// Unfinished applications are in submission order, and finished ones in completion order.
    pub apps: Vec<Application>,

    /// Requests block while this is set, and are then served even if the caller has disconnected.
    pub is_paused: bool,
    /// Requests receive no response and have no effect.
    pub is_unresponsive: bool,
    /// Each submission of a job consumes the first entry.
    pub injected_faults: Vec<InjectedFault>,
    pub delayed_submissions: Vec<DelayedSubmission>,
    /// If set, each command exits with this code as soon as it is launched.
    pub immediate_exit_code: Option<i32>,
    /// The web port has no authentication filter, so every caller is `dr.who`.
    pub ignores_users: bool,
    /// ACLs hide times and allocations from the gateway.
    pub redacts_reports: bool,
    /// Lists contain only the caller's own applications, as with `yarn.webapp.filter-entity-list-by-user`.
    pub filters_by_user: bool,
    /// Every request made as this user fails with 403.
    pub forbidden_user: Option<&'static str>,
    /// The `auth_to_local` rules convert names to lower case.
    pub lowercases_users: bool,
    /// Placement rules reject an unknown queue synchronously, so the application id remains unused.
    pub has_strict_placement: bool,
    /// The RPC ports close every connection, regardless of `ha_states`.
    pub is_rpc_down: bool,
    /// Replaces the RPC responses, by method.
    pub rpc_responses: HashMap<String, RpcResponse>,
    /// Runs in each poll, before the applications are listed.
    pub poll_hook: Option<fn(&mut YarnState)>,

    /// Every application whose command was launched, as of its launch.
    pub launched_apps: Vec<Application>,
    /// The method and the path after `/ws/v1/cluster/` of each request, in order of arrival.
    pub requests: Vec<String>,
    /// In order of arrival.
    pub rpc_calls: Vec<RpcCall>,
    /// The number of entries in each list of unfinished applications.
    pub list_sizes: Vec<usize>,
    /// The number of requests, except for `/info`, that an initializing ResourceManager received.
    pub premature_request_count: usize,
}

impl YarnState {
    pub fn new(ha_states: &[HaState]) -> Self {
        let mut state = Self {
            ha_states: ha_states.to_vec(),
            cluster_timestamp: 1,
            nodes: vec![""],
            ..Self::default()
        };
        state.add_queue("default", "RUNNING");
        state
    }

    pub fn add_queue(&mut self, name: &'static str, state: &'static str) {
        self.queues.push(LeafQueue { name, state });
    }

    pub fn add_labelled_node(&mut self, label: &'static str) {
        self.node_labels.push(label);
        self.nodes.push(label);
    }

    /// Returns whether the queue that `submission` requests exists.
    pub fn has_requested_queue(&self, submission: &Value) -> bool {
        self.resolve_queue(get_queue_name(submission)).is_some()
    }

    /// Returns the full path of the leaf that the scheduler selects for a submission's queue `name`.
    fn resolve_queue(&self, name: &str) -> Option<String> {
        match self.scheduler {
            Scheduler::Fair if name == "." || (name == "root" && self.release >= Release::V3_3) => {
                return None;
            }
            Scheduler::Fair | Scheduler::Fifo => {
                return Some(format!("root.{}", name.trim_start_matches("root.")));
            }
            Scheduler::Capacity => {}
        }

        let top_paths = self
            .queues
            .iter()
            .map(|queue| format!("root.{}", queue.name));
        let user_paths = self
            .user_queues
            .iter()
            .map(|name| format!("root.users.{name}"));
        top_paths.chain(user_paths).find(|path| {
            path.rsplit('.').next() == Some(name) || (self.release >= Release::V3_3 && path == name)
        })
    }

    /// Before Hadoop 3.4, only the Fair Scheduler replaces the submitted name with the full path.
    fn get_reported_queue(&self, name: &str) -> String {
        let reports_path = match self.scheduler {
            Scheduler::Capacity => self.release >= Release::V3_4,
            Scheduler::Fair => true,
            Scheduler::Fifo => false,
        };
        self.resolve_queue(name)
            .filter(|_| reports_path)
            .unwrap_or(name.to_owned())
    }

    pub fn find_app(&self, app_id: &str) -> Option<&Application> {
        self.apps.iter().find(|app| app.id == app_id)
    }

    /// Creates an application, unless its id exists already.
    pub fn submit_app(&mut self, user: &str, submission: Value) {
        self.submit_app_with_fault(user, submission, None);
    }

    pub fn submit_app_with_fault(
        &mut self,
        user: &str,
        submission: Value,
        fault: Option<InjectedFault>,
    ) {
        let app_id = submission["application-id"].as_str().unwrap().to_owned();
        if self.find_app(&app_id).is_some() {
            return;
        }

        let queue_exists = self.has_requested_queue(&submission);
        let is_launched = queue_exists && fault.is_none() && submission["unmanaged-AM"] != true;
        self.clock_ms += 100;
        let mut app = Application {
            id: app_id.clone(),
            user: self.resolve_user(user),
            queue: self.get_reported_queue(get_queue_name(&submission)),
            state: "ACCEPTED",
            final_status: "UNDEFINED",
            is_launched,
            start_time_ms: self.clock_ms,
            submission,
            ..Application::default()
        };

        if is_launched {
            app.diagnostics = LAUNCH_DIAGNOSTICS.into();
            self.launched_apps.push(app.clone());
        } else if fault == Some(InjectedFault::NotPersisted) {
            app.state = "NEW_SAVING";
        } else if let Some(InjectedFault::Pending(diagnostics)) = fault {
            app.diagnostics = diagnostics.into();
        }
        self.apps.push(app);

        if let Some(InjectedFault::Rejected(diagnostics)) = fault {
            self.finish_app(&app_id, "FAILED", "FAILED", diagnostics);
        } else if !queue_exists {
            self.finish_app(&app_id, "FAILED", "FAILED", "submitted to unknown queue");
        } else if is_launched && let Some(exit_code) = self.immediate_exit_code {
            self.exit_command(&app_id, exit_code);
        }
    }

    fn resolve_user(&self, user: &str) -> String {
        if self.ignores_users {
            "dr.who".to_owned()
        } else if self.lowercases_users {
            user.to_lowercase()
        } else {
            user.to_owned()
        }
    }

    pub fn deliver_delayed_submissions(&mut self) {
        for submission in self.delayed_submissions.clone() {
            self.submit_app(&submission.user, submission.body);
        }
    }

    pub fn finish_app(
        &mut self,
        app_id: &str,
        state: &'static str,
        final_status: &'static str,
        diagnostics: &str,
    ) {
        let index = self.apps.iter().position(|app| app.id == app_id).unwrap();
        let app = self.apps.remove(index);

        self.clock_ms += 700;
        self.apps.push(Application {
            state,
            final_status,
            diagnostics: diagnostics.into(),
            finish_time_ms: self.clock_ms,
            ..app
        });
    }

    /// Finishes an application whose command exits without registering as an ApplicationMaster.
    pub fn exit_command(&mut self, app_id: &str, exit_code: i32) {
        let diagnostics = format!(
            "Application {app_id} failed 1 times due to AM Container for appattempt_1_1_1 \
             exited with  exitCode: {exit_code}\n\
             Last 4096 bytes of stderr :\nexited with  exitCode: 0\n. Failing the application."
        );
        self.finish_app(app_id, "FAILED", "FAILED", &diagnostics);
    }

    /// Makes every running and future command exit with 0.
    pub fn exit_all_commands(&mut self) {
        self.immediate_exit_code = Some(0);
        for app in self.apps.clone() {
            if app.is_unfinished() && app.is_launched {
                self.exit_command(&app.id, 0);
            }
        }
    }

    pub fn evict_finished_apps(&mut self) {
        self.apps.retain(Application::is_unfinished);
    }

    /// Simulates a crash, which loses the applications that were not persisted, and a restart in `ha_states`.
    pub fn restart(&mut self, ha_states: &[HaState]) {
        self.apps.retain(|app| app.state != "NEW_SAVING");
        self.cluster_timestamp += 1;
        self.ha_states = ha_states.to_vec();
        self.is_unresponsive = false;
    }

    /// Counts the entries of [`Self::requests`] that start with `prefix`.
    pub fn count_requests(&self, prefix: &str) -> usize {
        self.requests
            .iter()
            .filter(|request| request.starts_with(prefix))
            .count()
    }
}

fn get_queue_name(submission: &Value) -> &str {
    submission["queue"].as_str().unwrap_or("default")
}
