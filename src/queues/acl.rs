//! Hadoop's access control lists: a list of users, one space, and a list of groups.

use std::{collections::BTreeSet, fmt};

use super::properties::split_list;

pub const SUBMIT_ACL: &str = "acl_submit_applications";
pub const ADMINISTER_ACL: &str = "acl_administer_queue";

#[derive(Debug, PartialEq)]
pub enum Acl {
    Wildcard,
    Principals {
        users: BTreeSet<String>,
        groups: BTreeSet<String>,
    },
}

impl Acl {
    pub fn parse(text: &str) -> Self {
        let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
        if users.trim() == "*" || groups.trim() == "*" {
            return Self::Wildcard;
        }

        Self::Principals {
            users: split_list(users).map(String::from).collect(),
            groups: split_list(groups).map(String::from).collect(),
        }
    }

    /// The ACL of the queue at `path` if no file sets one.
    pub fn default_for(path: &str) -> Self {
        Self::parse(if path == "root" { "*" } else { " " })
    }

    /// Allows the users and groups that either ACL lists.
    pub fn union(self, other: Self) -> Self {
        match (self, other) {
            (Self::Wildcard, _) | (_, Self::Wildcard) => Self::Wildcard,
            (
                Self::Principals { users, groups },
                Self::Principals {
                    users: other_users,
                    groups: other_groups,
                },
            ) => Self::Principals {
                users: &users | &other_users,
                groups: &groups | &other_groups,
            },
        }
    }

    /// Allows the users and groups that both ACLs list.
    pub fn intersection(self, other: Self) -> Self {
        match (self, other) {
            (Self::Wildcard, acl) | (acl, Self::Wildcard) => acl,
            (
                Self::Principals { users, groups },
                Self::Principals {
                    users: other_users,
                    groups: other_groups,
                },
            ) => Self::Principals {
                users: &users & &other_users,
                groups: &groups & &other_groups,
            },
        }
    }

    pub fn allows_user(&self, user: &str, user_groups: &[String]) -> bool {
        match self {
            Self::Wildcard => true,
            Self::Principals { users, groups } => {
                users.contains(user) || user_groups.iter().any(|group| groups.contains(group))
            }
        }
    }

    /// Whether the ACL lists at least one user or group by name.
    pub fn has_principals(&self) -> bool {
        matches!(self, Self::Principals { users, groups } if !users.is_empty() || !groups.is_empty())
    }
}

/// Writes the format that [`Acl::parse`] accepts. An ACL that allows no user is one space.
impl fmt::Display for Acl {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let join_names = |names: &BTreeSet<String>| Vec::from_iter(names.clone()).join(",");
        match self {
            Self::Wildcard => formatter.write_str("*"),
            Self::Principals { users, groups } => {
                write!(formatter, "{} {}", join_names(users), join_names(groups))
            }
        }
    }
}
