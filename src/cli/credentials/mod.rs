//! `schedgate credentials`: a minimal CA and bearer tokens, for a team with no identity provider.
//!
//! All files are in one directory, and the server reloads them when they change.

mod directory;

use std::{
    fs, io,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use anyhow::{Context, ensure};
use directory::{CA_VALIDITY, CredentialsDirectory};
use rustls::pki_types::ServerName;
use serde_json::json;

use super::{
    output::{self, OutputFormat, Table},
    usage_error::UsageError,
};
use crate::{
    api::auth::{TokenFile, validate_user_name},
    gateway::Identity,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate credentials init --host gate.example.com >> schedgate.toml
  schedgate credentials issue alice --administrator > alice.token
  schedgate credentials issue east-agent --agent-of east --valid-for 1y
  schedgate credentials revoke --user alice")]
pub struct Args {
    /// The directory of the CA, the server certificate and the token file
    #[arg(long, global = true, default_value = "credentials")]
    dir: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a CA, a server certificate and an empty token file, and print the settings that use them
    Init(HostArgs),
    /// Replace the server certificate with a new one, valid for a year
    Renew(HostArgs),
    /// Print a new client certificate and its private key
    Certify {
        #[command(flatten)]
        subject: SubjectArgs,
        /// The user's group
        #[arg(long)]
        group: Option<String>,
    },
    /// Print a new token. It cannot be retrieved later
    Issue(IssueArgs),
    /// List the tokens
    List,
    /// Revoke one token, or every token of a user
    Revoke(RevokeArgs),
}

#[derive(clap::Args)]
struct HostArgs {
    /// A host name or IP address at which clients or replicas reach the gateway; may be repeated. Loopback is always added
    #[arg(long = "host", value_name = "NAME", value_delimiter = ',', value_parser = parse_host)]
    hosts: Vec<String>,
}

#[derive(clap::Args)]
struct SubjectArgs {
    /// The user that the credential identifies
    #[arg(value_parser = |name: &str| validate_user_name(name).map(|()| name.to_owned()))]
    user: String,
    /// The validity period, up to ten years
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = parse_validity)]
    valid_for: Duration,
}

#[derive(clap::Args)]
struct IssueArgs {
    #[command(flatten)]
    subject: SubjectArgs,
    /// A group of the user; may be repeated
    #[arg(long = "group", value_name = "GROUP", value_delimiter = ',')]
    groups: Vec<String>,
    /// Allow changing policies, queues, clusters and any job
    #[arg(long)]
    administrator: bool,
    /// Allow submitting jobs for other users
    #[arg(long)]
    service: bool,
    /// Allow leasing jobs and sending reports for this cluster; may be repeated
    #[arg(long, value_name = "CLUSTER", value_delimiter = ',')]
    agent_of: Vec<String>,
}

#[derive(clap::Args)]
struct RevokeArgs {
    /// The token's id, from `list`
    #[arg(required_unless_present = "user", conflicts_with = "user")]
    id: Option<String>,
    /// Revoke every token of this user
    #[arg(long)]
    user: Option<String>,
}

pub fn run(args: Args, format: OutputFormat) -> anyhow::Result<()> {
    if matches!(args.action, Action::Init(_)) {
        fs::create_dir_all(&args.dir)
            .with_context(|| format!("cannot create {}", args.dir.display()))?;
    }
    let directory = CredentialsDirectory::open(&args.dir)?;
    let print_tokens = if format == OutputFormat::Json {
        print_token_json
    } else {
        print_token_table
    };

    match args.action {
        Action::Init(HostArgs { hosts }) => {
            directory.create_files(hosts)?;
            directory.print_settings()?;
        }
        Action::Renew(HostArgs { hosts }) => {
            ensure!(
                !hosts.is_empty(),
                UsageError("--host is required, for every host of the new certificate".into())
            );
            directory.write_server_certificate(hosts)?;
        }
        Action::Certify { subject, group } => {
            let pem =
                directory.issue_client_certificate(&subject.user, group, subject.valid_for)?;
            output::print_line(pem.trim_end())?;
        }
        Action::Issue(args) => {
            let token = issue_token(&directory, args)?;
            if format == OutputFormat::Json {
                output::print_line(json!({ "token": token }))?;
            } else {
                output::print_line(token)?;
            }
        }
        Action::List => print_tokens(&directory.read_tokens()?)?,
        Action::Revoke(args) => {
            let revoked_tokens = revoke_tokens(&directory, &args)?;
            output::print_note("revoked:");
            print_tokens(&revoked_tokens)?;
        }
    }
    Ok(())
}

/// Accepts a DNS name, optionally with a leading wildcard, or an IP address.
fn parse_host(text: &str) -> anyhow::Result<String> {
    let name = text.strip_prefix("*.").unwrap_or(text);
    ensure!(
        ServerName::try_from(name).is_ok(),
        "expected a host name or an IP address, with no scheme or port"
    );
    Ok(text.into())
}

fn parse_validity(text: &str) -> anyhow::Result<Duration> {
    let validity = humantime::parse_duration(text)?;
    ensure!(
        !validity.is_zero() && validity <= CA_VALIDITY,
        "the validity period must be positive, and at most ten years"
    );
    Ok(validity)
}

/// Adds a token to the token file, and returns its secret.
fn issue_token(directory: &CredentialsDirectory, args: IssueArgs) -> anyhow::Result<String> {
    let identity = Identity {
        user: args.subject.user,
        groups: args.groups,
        administrator: args.administrator,
        service: args.service,
        agent_of: args.agent_of,
        unmapped_user: None,
    };

    let mut token_file = directory.read_tokens()?;
    let token = token_file.issue_token(identity, SystemTime::now() + args.subject.valid_for);
    directory.write_tokens(&token_file)?;
    Ok(token)
}

/// Removes the tokens that match `args` from the token file, and returns them. Fails if none matches.
fn revoke_tokens(directory: &CredentialsDirectory, args: &RevokeArgs) -> anyhow::Result<TokenFile> {
    let mut token_file = directory.read_tokens()?;
    let matching_tokens = token_file.tokens.extract_if(.., |token| {
        args.id.as_ref() == Some(&token.id) || args.user.as_ref() == Some(&token.holder.user)
    });
    let revoked = TokenFile {
        tokens: matching_tokens.collect(),
    };
    ensure!(
        !revoked.tokens.is_empty(),
        "there is no such token: see `schedgate credentials list`"
    );

    directory.write_tokens(&token_file)?;
    Ok(revoked)
}

fn print_token_json(token_file: &TokenFile) -> io::Result<()> {
    let mut tokens = Vec::new();
    for token in &token_file.tokens {
        tokens.push(json!({
            "id": token.id,
            "expires": format_time(token.expires),
            "holder": token.holder,
        }));
    }
    output::print_line(format!("{:#}", json!({ "tokens": tokens })))
}

fn print_token_table(token_file: &TokenFile) -> io::Result<()> {
    let mut table = Table::new(["ID", "USER", "GROUPS", "ROLES", "EXPIRES"]);
    for token in &token_file.tokens {
        table.add_row([
            &token.id,
            &token.holder.user,
            &token.holder.groups.join(","),
            &format_roles(&token.holder),
            &format_time(token.expires),
        ]);
    }
    table.print()
}

fn format_roles(identity: &Identity) -> String {
    let mut roles = Vec::new();
    if identity.administrator {
        roles.push("administrator".to_owned());
    }
    if identity.service {
        roles.push("service".to_owned());
    }
    for cluster_id in &identity.agent_of {
        roles.push(format!("agent:{cluster_id}"));
    }
    roles.join(",")
}

fn format_time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}
