//! `schedgate yarn-site`: prints the configuration with which Hadoop's clients submit through the gateway.
//!
//! A client passes its scheduler and web addresses to its application master, which must reach the cluster that the
//! gateway selects later. So those addresses are variables, which the gateway sets in the master's environment.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Context;

use super::{
    output,
    settings::{self, Settings},
    usage_error::UsageError,
};
use crate::{
    clusters::yarn::{MAX_NUMBERED_ADDRESSES, SCHEDULER_ADDRESS_VARIABLE, WEBAPP_ADDRESS_VARIABLE},
    text::PropertyList,
};

const KEY_PREFIX: &str = "yarn.resourcemanager.";
/// Hadoop's default of 30 s would delay every client that long after a restart of the gateway.
const RETRY_INTERVAL_MS: u32 = 1000;
const COMMENT: &str = "Submits through schedgate. These properties replace those of the same names in a client's \
                       yarn-site.xml. Do not use them on ResourceManagers or NodeManagers.";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate yarn-site --config /etc/schedgate/schedgate.toml
  schedgate yarn-site gate1.example.com:8032 gate2.example.com:8032 --resource-managers 2")]
pub struct Args {
    /// The Hadoop RPC address of the gateway, or of each replica [default: hadoop_rpc.listen]
    #[arg(value_name = "HOST:PORT", value_parser = parse_address)]
    addresses: Vec<String>,
    /// The gateway's settings file, which provides the defaults [default: schedgate.toml, if it exists]
    #[arg(long, env = "SCHEDGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The largest number of ResourceManagers in one cluster [default: that of the settings, or 1]
    #[arg(long, value_name = "COUNT")]
    resource_managers: Option<std::num::NonZeroUsize>,
    /// The gateway's Kerberos principal [default: hadoop_rpc.kerberos.principal]
    #[arg(long, value_name = "PRINCIPAL")]
    kerberos_principal: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let settings = Settings::load(Settings {
        config: args.config,
        ..Settings::default()
    })?;

    let mut addresses = args.addresses;
    if addresses.is_empty() {
        addresses.push(resolve_default_address(&settings)?);
    }
    let manager_count = match args.resource_managers {
        Some(count) => count.get(),
        None => count_resource_managers(&settings),
    };
    let id_count = addresses.len().max(manager_count);
    if id_count > MAX_NUMBERED_ADDRESSES {
        let message = format!(
            "{id_count} addresses or ResourceManagers were given, but the limit is {MAX_NUMBERED_ADDRESSES}"
        );
        return Err(UsageError(message).into());
    }

    let mut properties = build_address_properties(&addresses, id_count);
    let kerberos = settings.hadoop_rpc.kerberos.as_ref();
    let principal = args.kerberos_principal.as_ref();
    if let Some(principal) = principal.or(kerberos.map(|kerberos| &kerberos.principal)) {
        let pattern = build_principal_pattern(principal, &settings)?;
        properties.add_property(format!("{KEY_PREFIX}principal.pattern"), pattern);
    }

    let document = String::from_utf8(properties.to_xml(COMMENT))?;
    Ok(output::print_line(document.trim_end())?)
}

fn parse_address(text: &str) -> Result<String, &'static str> {
    if text
        .parse::<SocketAddr>()
        .is_ok_and(|address| address.ip().is_unspecified())
    {
        return Err("a client cannot connect to a wildcard address: pass the gateway's host name");
    }
    match settings::parse_authority(text).and_then(|authority| authority.port_u16()) {
        Some(1..) => Ok(text.to_owned()),
        _ => Err("expected HOST:PORT, such as gate.example.com:8032"),
    }
}

fn resolve_default_address(settings: &Settings) -> anyhow::Result<String> {
    let listen_address = settings.hadoop_rpc.listen;
    let Some(address) = listen_address.filter(|address| address.port() != 0) else {
        let message = "the settings have no port in hadoop_rpc.listen: pass the gateway's HOST:PORT, or --config";
        return Err(UsageError(message.into()).into());
    };
    if !address.ip().is_unspecified() {
        return Ok(address.to_string());
    }

    let host = match &settings.advertise {
        Some(text) => settings::parse_authority(text)
            .with_context(|| format!("advertise = {text:?} is not HOST:PORT"))?
            .host()
            .to_owned(),
        None => address.ip().to_string(),
    };
    let host = settings::resolve_public_host(settings, &host)?;
    Ok(format!("{host}:{}", address.port()))
}

fn count_resource_managers(settings: &Settings) -> usize {
    let clusters = settings.clusters.iter();
    let counts = clusters.map(|cluster| cluster.yarn.rpc_addresses.len());
    counts.max().unwrap_or(1)
}

/// With several ids, a client fails over between replicas, and its master between its cluster's ResourceManagers.
fn build_address_properties(addresses: &[String], id_count: usize) -> PropertyList {
    let mut properties = PropertyList::default();
    let mut add_property =
        |key: &str, value: String| properties.add_property(format!("{KEY_PREFIX}{key}"), value);

    // Each has the suffix of its keys, and that of its variables.
    let mut endpoints = vec![(String::new(), String::new(), &addresses[0])];
    add_property("ha.enabled", (id_count > 1).to_string());
    if id_count > 1 {
        let ids: Vec<_> = (1..=id_count)
            .map(|number| format!("gateway{number}"))
            .collect();
        add_property("ha.rm-ids", ids.join(","));
        for (index, id) in ids.iter().enumerate() {
            let address = &addresses[index % addresses.len()];
            endpoints.push((format!(".{id}"), format!("_{}", index + 1), address));
        }
    }

    for (key_suffix, variable_suffix, address) in endpoints {
        add_property(&format!("address{key_suffix}"), address.clone());
        for (key, variable) in [
            ("scheduler.address", SCHEDULER_ADDRESS_VARIABLE),
            ("webapp.address", WEBAPP_ADDRESS_VARIABLE),
            ("webapp.https.address", WEBAPP_ADDRESS_VARIABLE),
        ] {
            let value = format!("${{env.{variable}{variable_suffix}}}");
            add_property(&format!("{key}{key_suffix}"), value);
        }
    }

    add_property("connect.retry-interval.ms", RETRY_INTERVAL_MS.to_string());
    properties
}

/// Returns a glob that matches the principal of each replica. A client retains its `yarn.resourcemanager.principal`,
/// which also names the renewer of its HDFS tokens, and the glob matches that of each ResourceManager too.
fn build_principal_pattern(principal: &str, settings: &Settings) -> anyhow::Result<String> {
    let Some((_, realm)) = principal.rsplit_once('@') else {
        let message = format!(
            "the principal {principal:?} has no realm: expected one such as schedgate/gate.example.com@EXAMPLE.COM"
        );
        return Err(UsageError(message).into());
    };

    let clusters = settings.clusters.iter();
    let manager_principals =
        clusters.filter_map(|cluster| cluster.yarn.resource_manager_principal.as_deref());
    let mut service_names: Vec<_> = [principal, "yarn"]
        .into_iter()
        .chain(manager_principals)
        .filter_map(|principal| principal.split(['/', '@']).next())
        .collect();
    service_names.sort_unstable();
    service_names.dedup();
    Ok(format!("{{{}}}/*@{realm}", service_names.join(",")))
}
