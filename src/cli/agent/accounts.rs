//! Determines which users' jobs the agent accepts, and the operating-system account that runs them.

use std::{collections::BTreeMap, env, path::PathBuf};

use anyhow::{Context, bail, ensure};
use nix::unistd::{Uid, User};

use crate::cli::{connection::ConnectionArgs, usage_error::UsageError};

/// Debian, Red Hat and SUSE assign lower uids to system accounts.
const MIN_REGULAR_UID: u32 = 1000;
/// The range of systemd's dynamic service users, up to `nobody` and the 16-bit form of -1.
const RESERVED_UIDS: std::ops::RangeInclusive<u32> = 61_184..=65_535;

#[derive(clap::Args)]
pub struct UserFlags {
    /// Also run this user's jobs. As root: as ACCOUNT [default: USER], which may be a system account. Otherwise: as the agent's user
    #[arg(long, value_name = "USER[=ACCOUNT]", value_delimiter = ',')]
    allow_user: Vec<String>,
    /// Run every user's jobs as the agent's user, which must not be root. They can then read its files
    #[arg(long, conflicts_with = "allow_user")]
    all_users: bool,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub home_directory: PathBuf,
    pub shell: PathBuf,
}

impl From<User> for Account {
    fn from(user: User) -> Self {
        Self {
            name: user.name,
            uid: user.uid.as_raw(),
            gid: user.gid.as_raw(),
            home_directory: user.dir,
            shell: user.shell,
        }
    }
}

impl Account {
    /// Returns the account of this process. In a container, its uid may have no entry in the user database.
    pub fn from_current_user() -> Self {
        let uid = Uid::effective();
        let mut account = match User::from_uid(uid) {
            Ok(Some(user)) => user.into(),
            _ => Self {
                name: env::var("USER").unwrap_or_default(),
                uid: uid.as_raw(),
                gid: nix::unistd::getegid().as_raw(),
                home_directory: "/".into(),
                shell: "/bin/sh".into(),
            },
        };

        if let Some(home_directory) = env::home_dir() {
            account.home_directory = home_directory;
        }
        account
    }

    fn is_root(&self) -> bool {
        self.uid == 0
    }

    fn is_system_account(&self) -> bool {
        self.uid < MIN_REGULAR_UID || RESERVED_UIDS.contains(&self.uid)
    }
}

#[derive(Clone)]
pub struct AccountPolicy {
    own_account: Account,
    /// The users that are accepted without further checks.
    account_by_listed_user: BTreeMap<String, Account>,
    accepts_all_users: bool,
}

impl AccountPolicy {
    pub fn new(
        flags: UserFlags,
        own_account: Account,
        connection: &ConnectionArgs,
    ) -> anyhow::Result<Self> {
        ensure!(
            !(flags.all_users && own_account.is_root()),
            UsageError(
                "--all-users would run every job as root: omit it to run each job as its own user, \
                 or start the agent as another user"
                    .into()
            )
        );

        let mut account_by_listed_user = BTreeMap::new();
        // If a gateway authenticates its users, its user `root` is not necessarily this machine's administrator.
        if !own_account.is_root() || connection.is_unauthenticated_loopback() {
            account_by_listed_user.insert(own_account.name.clone(), own_account.clone());
        }
        for entry in &flags.allow_user {
            let (user, account) = parse_listed_user(entry, &own_account)
                .map_err(|error| UsageError(format!("--allow-user {entry}: {error:#}")))?;
            account_by_listed_user.insert(user.to_owned(), account);
        }

        Ok(Self {
            own_account,
            account_by_listed_user,
            accepts_all_users: flags.all_users,
        })
    }

    /// Returns the account that runs the jobs of `user`, or the cause of their rejection.
    pub async fn resolve_account(&self, user: &str) -> anyhow::Result<Account> {
        if let Some(account) = self.account_by_listed_user.get(user) {
            return Ok(account.clone());
        }
        if self.accepts_all_users {
            return Ok(self.own_account.clone());
        }
        ensure!(
            self.own_account.is_root(),
            "the agent runs as {}, and rejects the jobs of {user}: start it as root, or with --allow-user or --all-users",
            self.own_account.name
        );

        // A lookup may query a directory server.
        let name = user.to_owned();
        let account = tokio::task::spawn_blocking(move || find_account(&name)).await??;
        ensure!(
            !account.is_system_account(),
            "{user} is a system account (uid {}) on the agent's machine, and is not listed in --allow-user",
            account.uid
        );
        Ok(account)
    }

    /// Describes the accepted users, such as `the jobs of ana, bob`.
    pub fn describe_users(&self) -> String {
        let listed_users = self.account_by_listed_user.keys().map(String::as_str);
        let mut users: Vec<_> = listed_users.collect();

        if self.accepts_all_users {
            users = vec!["every user"];
        } else if self.own_account.is_root() {
            users.push("every regular account");
        }
        format!("the jobs of {}", users.join(", "))
    }
}

/// Parses `USER[=ACCOUNT]`.
fn parse_listed_user<'a>(
    entry: &'a str,
    own_account: &Account,
) -> anyhow::Result<(&'a str, Account)> {
    match entry.split_once('=') {
        Some(("", _)) => bail!("the user before `=` is empty"),
        Some((user, account_name)) if own_account.is_root() => {
            Ok((user, find_account(account_name)?))
        }
        Some(_) => bail!("only root can run a job as another account"),
        None if own_account.is_root() => Ok((entry, find_account(entry)?)),
        None => Ok((entry, own_account.clone())),
    }
}

fn find_account(name: &str) -> anyhow::Result<Account> {
    let user = User::from_name(name)
        .with_context(|| format!("cannot look up the account {name}"))?
        // Some directory services ignore case, which would map two of the gateway's users to one account.
        .filter(|user| user.name == name)
        .with_context(|| format!("the agent's machine has no account named {name}"))?;
    Ok(user.into())
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Flags {
        #[command(flatten)]
        users: UserFlags,
        #[command(flatten)]
        connection: ConnectionArgs,
    }

    /// Returns the uid that runs a job of `user`, or the error.
    async fn resolve_uid(agent_uid: u32, flags: &str, user: &str) -> Result<u32, String> {
        let flags = Flags::parse_from(format!("agent {flags}").split_whitespace());
        let own_account = Account {
            name: if agent_uid == 0 { "root" } else { "ana" }.into(),
            uid: agent_uid,
            ..Account::from_current_user()
        };

        let policy = AccountPolicy::new(flags.users, own_account, &flags.connection)
            .map_err(|error| error.to_string())?;
        let result = policy.resolve_account(user).await;
        result
            .map(|account| account.uid)
            .map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn account_depends_on_agent_user_and_flags() {
        for (agent_uid, flags, user, expected) in [
            (1000, "", "ana", Ok(1000)),
            (1000, "--token t", "ana", Ok(1000)),
            (1000, "", "bob", Err("rejects the jobs of bob")),
            (1000, "--allow-user bob", "bob", Ok(1000)),
            (1000, "--allow-user bob", "eve", Err("rejects")),
            (1000, "--allow-user bob=root", "bob", Err("only root")),
            (1000, "--all-users", "root", Ok(1000)),
            (0, "", "root", Ok(0)),
            (0, "--token t", "root", Err("system account")),
            (0, "--server gate.invalid", "root", Err("system account")),
            (0, "--token t --allow-user root", "root", Ok(0)),
            (0, "", "daemon", Err("system account")),
            (0, "", "nobody", Err("system account")),
            (0, "", "no-such-user", Err("no account named no-such-user")),
            (0, "--allow-user ana=root", "ana", Ok(0)),
            (0, "--allow-user no-such-user", "root", Err("no account")),
            (0, "--all-users", "root", Err("every job as root")),
        ] {
            let result = resolve_uid(agent_uid, flags, user).await;

            let is_expected = match (&result, expected) {
                (Ok(uid), Ok(expected_uid)) => *uid == expected_uid,
                (Err(error), Err(expected_text)) => error.contains(expected_text),
                _ => false,
            };
            assert!(is_expected, "{agent_uid} {flags:?} {user}: {result:?}");
        }
    }
}
