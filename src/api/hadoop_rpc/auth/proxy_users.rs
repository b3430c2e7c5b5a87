//! Decides whether an authenticated user may impersonate another, by Hadoop's `hadoop.proxyuser` rules.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use anyhow::{Context, ensure};
use ipnet::IpNet;

use crate::api::{auth::parse_network, hadoop_rpc::settings::ProxyUserSettings};

const WILDCARD: &str = "*";

/// Keyed by proxy user. A user without a rule cannot impersonate any user.
pub struct ProxyUsers(BTreeMap<String, ProxyRule>);

/// `None` matches every address or user.
struct ProxyRule {
    networks: Option<Vec<IpNet>>,
    /// Includes the members of the rule's groups.
    users: Option<BTreeSet<String>>,
}

impl ProxyUsers {
    pub fn new(
        settings: &BTreeMap<String, ProxyUserSettings>,
        groups_by_user: &BTreeMap<String, Vec<String>>,
    ) -> anyhow::Result<Self> {
        let mut rules = BTreeMap::new();
        for (proxy_user, rule_settings) in settings {
            let rule = build_rule(rule_settings, groups_by_user)
                .with_context(|| format!("proxy_users.{proxy_user}"))?;
            rules.insert(proxy_user.clone(), rule);
        }
        Ok(Self(rules))
    }

    /// Returns the denial message unless `proxy_user`, connected from `address`, may impersonate `user`.
    pub fn check_impersonation(
        &self,
        proxy_user: &str,
        user: &str,
        address: IpAddr,
    ) -> Result<(), String> {
        let allows_user = |rule: &&ProxyRule| {
            let users = rule.users.as_ref();
            users.is_none_or(|users| users.contains(user))
        };
        let Some(rule) = self.0.get(proxy_user).filter(allows_user) else {
            return Err(format!(
                "hadoop_rpc.kerberos.proxy_users does not allow {proxy_user:?} to impersonate {user:?}"
            ));
        };

        let address = address.to_canonical();
        match &rule.networks {
            Some(networks) if !networks.iter().any(|network| network.contains(&address)) => {
                Err(format!(
                    "hadoop_rpc.kerberos.proxy_users does not allow {proxy_user:?} to impersonate other users from {address}"
                ))
            }
            _ => Ok(()),
        }
    }
}

fn build_rule(
    settings: &ProxyUserSettings,
    groups_by_user: &BTreeMap<String, Vec<String>>,
) -> anyhow::Result<ProxyRule> {
    let has_users = !settings.users.is_empty() || !settings.groups.is_empty();
    ensure!(
        has_users && !settings.hosts.is_empty(),
        "the rule cannot match: set hosts, and users or groups"
    );
    let has_wildcard = |list: &[String]| list.iter().any(|item| item == WILDCARD);

    let mut networks = Vec::new();
    for host in settings.hosts.iter().filter(|host| *host != WILDCARD) {
        networks.push(parse_network(host).context("hosts")?);
    }

    let mut users: BTreeSet<_> = settings.users.iter().cloned().collect();
    for (user, groups) in groups_by_user {
        if groups.iter().any(|group| settings.groups.contains(group)) {
            users.insert(user.clone());
        }
    }

    let allows_all_users = has_wildcard(&settings.users) || has_wildcard(&settings.groups);
    Ok(ProxyRule {
        networks: (!has_wildcard(&settings.hosts)).then_some(networks),
        users: (!allows_all_users).then_some(users),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_rules(text: &str) -> anyhow::Result<ProxyUsers> {
        let groups_by_user = BTreeMap::from([("bob".into(), vec!["analysts".into()])]);
        ProxyUsers::new(&toml::from_str(text).unwrap(), &groups_by_user)
    }

    #[test]
    fn impersonation_needs_a_matching_host_and_user() {
        let rules = parse_rules(
            r#"
            hive = { hosts = ["10.1.0.0/16"], users = ["alice"], groups = ["analysts"] }
            livy = { hosts = ["*"], groups = ["*"] }
            "#,
        )
        .unwrap();

        for (proxy_user, user, address, expected) in [
            ("hive", "alice", "10.1.2.3", true),
            ("hive", "alice", "::ffff:10.1.2.3", true),
            ("hive", "bob", "10.1.2.3", true),
            ("hive", "carol", "10.1.2.3", false),
            ("hive", "*", "10.1.2.3", false),
            ("hive", "alice", "10.2.0.1", false),
            ("livy", "carol", "10.2.0.1", true),
            ("alice", "bob", "10.1.2.3", false),
        ] {
            let result = rules.check_impersonation(proxy_user, user, address.parse().unwrap());
            assert_eq!(result.is_ok(), expected, "{proxy_user} {user} {address}");
        }
    }

    #[test]
    fn rule_that_cannot_match_is_rejected() {
        for (rule, expected) in [
            ("users = ['*']", "cannot match"),
            ("hosts = ['*']", "cannot match"),
            ("hosts = ['edge'], users = ['*']", "neither an IP address"),
        ] {
            let error = parse_rules(&format!("hive = {{ {rule} }}")).err().unwrap();
            assert!(format!("{error:#}").contains(expected), "{error:#}");
        }
    }
}
