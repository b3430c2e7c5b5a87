//! Maps the name in a credential or a job definition to a user, by `auth.strip_domains` and `auth.lowercase_users`.

use std::borrow::Cow;

/// The mapping is idempotent, and maps a valid user name to a valid user name.
///
/// Only ASCII letters are case-folded. Unicode's rules would map the Kelvin sign to `k`, and so merge distinct
/// accounts.
#[derive(Debug, Default, PartialEq)]
pub struct UserMapping {
    pub strip_domains: Vec<String>,
    pub lowercase_users: bool,
}

impl UserMapping {
    /// Returns the user that `name` denotes.
    pub fn map_name<'a>(&self, name: &'a str) -> Cow<'a, str> {
        let user = self.strip_domain(name);
        if self.lowercase_users && user.bytes().any(|byte| byte.is_ascii_uppercase()) {
            Cow::Owned(user.to_ascii_lowercase())
        } else {
            Cow::Borrowed(user)
        }
    }

    /// Returns the users that `name` mapped to with neither rule or with only one of them, except its current
    /// mapping. Jobs that were stored before a rule was enabled have one of these users.
    pub fn list_former_names(&self, name: &str) -> Vec<String> {
        let user = self.map_name(name);
        if user == name {
            return Vec::new();
        }

        let mut former_names = vec![name.to_owned(), self.strip_domain(name).to_owned()];
        if self.lowercase_users {
            former_names.push(name.to_ascii_lowercase());
        }
        former_names.retain(|former_name| *former_name != user);
        former_names.sort();
        former_names.dedup();
        former_names
    }

    /// Returns the names with a listed domain that map to `user`.
    pub fn list_qualified_names(&self, user: &str) -> Vec<String> {
        self.strip_domains
            .iter()
            .map(|domain| format!("{user}@{domain}"))
            .filter(|name| self.map_name(name) == user)
            .collect()
    }

    fn strip_domain<'a>(&self, name: &'a str) -> &'a str {
        // The split is at the first `@`, so `a@partner@listed` has no listed domain.
        let Some((local_part, domain)) = name.split_once('@') else {
            return name;
        };
        let is_listed = self
            .strip_domains
            .iter()
            .any(|listed| listed.eq_ignore_ascii_case(domain));
        let is_valid_user = !local_part.is_empty() && !local_part.ends_with(char::is_whitespace);
        if is_listed && is_valid_user {
            local_part
        } else {
            name
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_name_strips_listed_domains_and_is_idempotent() {
        let domains = ["kit.example".to_owned()];
        for (name, lowercase_users, expected) in [
            ("alice@kit.example", false, "alice"),
            ("Alice@KIT.EXAMPLE", false, "Alice"),
            ("Alice@KIT.EXAMPLE", true, "alice"),
            ("Alice", true, "alice"),
            ("hdfs@partner.example", true, "hdfs@partner.example"),
            ("hdfs@guest.kit.example", true, "hdfs@guest.kit.example"),
            ("hdfs@kit.example.org", true, "hdfs@kit.example.org"),
            (
                "hdfs@kit.example@kit.example",
                true,
                "hdfs@kit.example@kit.example",
            ),
            ("hdfs/host@kit.example", true, "hdfs/host"),
            ("@kit.example", true, "@kit.example"),
            ("hdfs @kit.example", true, "hdfs @kit.example"),
            ("\u{212a}afka@kit.example", true, "\u{212a}afka"),
            ("hdfs@\u{212a}it.example", true, "hdfs@\u{212a}it.example"),
        ] {
            let mapping = UserMapping {
                strip_domains: domains.to_vec(),
                lowercase_users,
            };
            assert_eq!(mapping.map_name(name), expected);
            assert_eq!(mapping.map_name(expected), expected);
        }
    }
}
