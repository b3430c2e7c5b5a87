//! Declares each setting once, as a flag with its variable and as a key of the file, and merges the sources.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;

use super::{parse::parse_toml, reload::SettingsFile, values};
use crate::{
    api::{self, ServerSettings},
    cli::input,
    clusters::ClusterSettings,
    federation::{GeneratorSettings, ParamsEncoding},
    job,
    queues::EnforcementMode,
};

const DEFAULT_SETTINGS_FILE: &str = "schedgate.toml";

/// The settings of one source, or the merged settings. A field with `arg(skip)` can be set only in the file.
#[derive(Default, clap::Args, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// The settings file [default: schedgate.toml, if it exists]
    #[arg(long, env = "SCHEDGATE_CONFIG", value_name = "FILE")]
    #[serde(skip)]
    pub config: Option<PathBuf>,

    /// The file that these settings were read from.
    #[arg(skip)]
    #[serde(skip)]
    pub file: Option<SettingsFile>,

    /// A Hadoop configuration file or directory; may be repeated. Later ones override earlier ones
    #[arg(long, env = "SCHEDGATE_HADOOP_CONF", value_name = "PATH")]
    #[serde(deserialize_with = "values::deserialize_paths")]
    pub hadoop_conf: Vec<PathBuf>,

    /// The address to listen on [default: 127.0.0.1:7733]
    #[arg(long, env = "SCHEDGATE_LISTEN", value_name = "ADDR")]
    pub listen: Option<String>,

    /// The directory of the SQLite store [default: schedgate in the user's data directory]
    #[arg(long, env = "SCHEDGATE_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,

    /// A PostgreSQL store instead of SQLite, which replicas can share: postgres://USER:PASSWORD@HOST/DATABASE
    #[arg(long, env = "SCHEDGATE_DATABASE_URL", value_name = "URL")]
    #[arg(hide_env_values = true)]
    pub database_url: Option<String>,

    /// The host and port at which the other replicas reach this one [default: the listen address]
    #[arg(long, env = "SCHEDGATE_ADVERTISE", value_name = "ADDR")]
    pub advertise: Option<String>,

    /// How long finished jobs are retained [default: 30d]
    #[arg(long, env = "SCHEDGATE_RETENTION", value_name = "TIME")]
    #[arg(value_parser = values::parse_positive_duration)]
    #[serde(deserialize_with = "values::deserialize_positive_duration")]
    pub retention: Option<Duration>,

    /// How long the hourly totals of usage are retained [default: 400d]
    #[arg(long, env = "SCHEDGATE_USAGE_RETENTION", value_name = "TIME")]
    #[arg(value_parser = values::parse_positive_duration)]
    #[serde(deserialize_with = "values::deserialize_positive_duration")]
    pub usage_retention: Option<Duration>,

    /// The backfill window: how long later jobs may be assigned before a blocked one [default: 5m]
    #[arg(long, env = "SCHEDGATE_BACKFILL_FOR", value_name = "TIME")]
    #[arg(value_parser = input::parse_duration)]
    #[serde(deserialize_with = "values::deserialize_duration")]
    pub backfill_for: Option<Duration>,

    /// A job with no status report for this long is marked lost [default: 1h]
    #[arg(long, env = "SCHEDGATE_LOST_AFTER", value_name = "TIME")]
    #[arg(value_parser = values::parse_positive_duration)]
    #[serde(deserialize_with = "values::deserialize_positive_duration")]
    pub lost_after: Option<Duration>,

    /// A pending Tez session or client-mode Spark application is cancelled if its client does not poll for this long [default: 5m]
    #[arg(long, env = "SCHEDGATE_ABANDONED_AFTER", value_name = "TIME")]
    #[arg(value_parser = values::parse_positive_duration)]
    #[serde(deserialize_with = "values::deserialize_positive_duration")]
    pub abandoned_after: Option<Duration>,

    /// The lease duration: a lease expires unless it is renewed within this time [default: 60s]
    #[arg(long, env = "SCHEDGATE_LEASE", value_name = "TIME")]
    #[arg(value_parser = values::parse_positive_duration)]
    #[serde(deserialize_with = "values::deserialize_positive_duration")]
    pub lease: Option<Duration>,

    /// The claim timeout: how long a submitter has to lease its assigned job [default: 45s]
    #[arg(long, env = "SCHEDGATE_CLAIM", value_name = "TIME")]
    #[arg(value_parser = values::parse_positive_duration)]
    #[serde(deserialize_with = "values::deserialize_positive_duration")]
    pub claim: Option<Duration>,

    /// The interval between a cluster's heartbeats. A cluster that misses three is unreachable [default: 10s]
    #[arg(long, env = "SCHEDGATE_HEARTBEAT_INTERVAL", value_name = "TIME")]
    #[arg(value_parser = values::parse_positive_duration)]
    #[serde(deserialize_with = "values::deserialize_positive_duration")]
    pub heartbeat_interval: Option<Duration>,

    /// The maximum number of pending jobs [default: 2000000]
    #[arg(long, env = "SCHEDGATE_MAX_WAITING_JOBS", value_name = "COUNT")]
    pub max_waiting_jobs: Option<u32>,

    #[arg(skip)]
    pub clusters: Vec<ClusterSettings>,
    /// Keyed by the queue's full path.
    #[arg(skip)]
    pub queue_modes: BTreeMap<String, EnforcementMode>,
    /// Keyed by user. The first group is the primary group.
    #[arg(skip)]
    pub groups: BTreeMap<String, Vec<String>>,
    #[arg(skip)]
    pub job_limits: job::LimitSettings,
    #[arg(skip)]
    pub generator: GeneratorSettings,
    #[arg(skip)]
    pub policy_byte_form: ParamsEncoding,
    #[arg(skip)]
    pub tls: api::TlsSettings,
    #[arg(skip)]
    pub auth: api::AuthSettings,
    #[arg(skip)]
    pub limits: api::LimitSettings,
    #[arg(skip)]
    pub telemetry: api::TelemetrySettings,
    #[arg(skip)]
    pub hadoop_rpc: api::HadoopRpcSettings,
}

impl Settings {
    /// Reads the settings file, if there is one, and overrides it with `flags`, which clap has merged with the
    /// environment variables.
    pub fn load(flags: Self) -> anyhow::Result<Self> {
        let default_path = Path::new(DEFAULT_SETTINGS_FILE);
        let file_settings = match &flags.config {
            Some(path) => Self::read_file(path)?,
            None if default_path.exists() => Self::read_file(default_path)?,
            None => Self::default(),
        };

        Ok(file_settings.apply_flags(flags))
    }

    /// Reads the file at `path`. Relative paths in it are resolved against its directory.
    pub fn read_file(path: &Path) -> anyhow::Result<Self> {
        let text = input::read_text(path)?;
        let mut settings: Self = parse_toml(&text).with_context(|| input::format_path(path))?;
        settings.file = Some(SettingsFile {
            path: path.to_owned(),
            content: parse_toml(&text)?,
        });

        settings.resolve_paths(path.parent().unwrap_or(Path::new("")));
        Ok(settings)
    }

    pub fn to_server_settings(&self) -> ServerSettings {
        ServerSettings {
            tls: self.tls.clone(),
            auth: self.auth.clone(),
            limits: self.limits.clone(),
            telemetry: self.telemetry.clone(),
            hadoop_rpc: self.hadoop_rpc.clone(),
            groups: self.groups.clone(),
        }
    }

    fn resolve_paths(&mut self, base_directory: &Path) {
        for path in self.hadoop_conf.iter_mut().chain(&mut self.data_dir) {
            *path = base_directory.join(&path);
        }
        for cluster in &mut self.clusters {
            cluster.resolve_paths(base_directory);
        }

        let mut server = self.to_server_settings();
        server.resolve_paths(base_directory);
        self.tls = server.tls;
        self.auth = server.auth;
        self.limits = server.limits;
        self.telemetry = server.telemetry;
    }

    fn apply_flags(mut self, flags: Self) -> Self {
        // A flag for either kind of store replaces the file's store of both kinds.
        if flags.data_dir.is_some() || flags.database_url.is_some() {
            self.data_dir = flags.data_dir;
            self.database_url = flags.database_url;
        }
        if !flags.hadoop_conf.is_empty() {
            self.hadoop_conf = flags.hadoop_conf;
        }

        // Every field is listed, so that a new setting does not compile until its source is chosen.
        Self {
            config: flags.config,
            file: self.file,
            listen: flags.listen.or(self.listen),
            advertise: flags.advertise.or(self.advertise),
            retention: flags.retention.or(self.retention),
            usage_retention: flags.usage_retention.or(self.usage_retention),
            backfill_for: flags.backfill_for.or(self.backfill_for),
            lost_after: flags.lost_after.or(self.lost_after),
            abandoned_after: flags.abandoned_after.or(self.abandoned_after),
            lease: flags.lease.or(self.lease),
            claim: flags.claim.or(self.claim),
            heartbeat_interval: flags.heartbeat_interval.or(self.heartbeat_interval),
            max_waiting_jobs: flags.max_waiting_jobs.or(self.max_waiting_jobs),
            hadoop_conf: self.hadoop_conf,
            data_dir: self.data_dir,
            database_url: self.database_url,
            clusters: self.clusters,
            queue_modes: self.queue_modes,
            groups: self.groups,
            job_limits: self.job_limits,
            generator: self.generator,
            policy_byte_form: self.policy_byte_form,
            tls: self.tls,
            auth: self.auth,
            limits: self.limits,
            telemetry: self.telemetry,
            hadoop_rpc: self.hadoop_rpc,
        }
    }
}
