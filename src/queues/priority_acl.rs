//! Hadoop's `acl_application_max_priority`: the highest priority of each user in a leaf.
//!
//! The value is a list of entries such as `[user=ana,bob group=ops max_priority=5 default_priority=1]`.

use super::{acl::Acl, diagnostics::Diagnostics, properties::PropertyIndex};
use crate::error::truncate_for_message;

pub const PRIORITY_ACL: &str = "acl_application_max_priority";

#[derive(Debug)]
struct PriorityAclEntry {
    acl: Acl,
    max_priority: i32,
    /// Its first list is `group=`, which Hadoop reads as users.
    starts_with_groups: bool,
}

/// Without entries, it allows every priority to every user.
#[derive(Debug, Default)]
pub struct PriorityAcl {
    entries: Vec<PriorityAclEntry>,
}

impl PriorityAcl {
    /// Fails for the values with which Hadoop does not start. Like Hadoop, it ignores text outside brackets.
    pub fn parse(text: &str) -> Result<Self, String> {
        let entry_texts = text
            .split(']')
            .filter_map(|part| Some(part.split_once('[')?.1.trim()))
            .filter(|entry_text| !entry_text.is_empty());
        let entries = entry_texts.map(parse_entry).collect::<Result<_, _>>()?;
        Ok(Self { entries })
    }

    pub fn is_unrestricted(&self) -> bool {
        self.entries.is_empty()
    }

    /// Returns the highest priority of `user`; `None` if no entry lists the user, which denies every priority.
    pub fn find_max_priority(&self, user: &str, groups: &[String]) -> Option<i32> {
        if self.is_unrestricted() {
            return Some(i32::MAX);
        }
        self.entries
            .iter()
            .filter(|entry| entry.acl.allows_user(user, groups))
            .map(|entry| entry.max_priority)
            .max()
    }
}

fn parse_entry(text: &str) -> Result<PriorityAclEntry, String> {
    let mut name_lists = Vec::new();
    let mut max_priority = None;
    let mut starts_with_groups = false;

    for pair in text.split_whitespace() {
        let Some((key, value)) = pair.split_once('=').filter(|(_, value)| !value.is_empty()) else {
            continue;
        };
        let parse_priority = || {
            let message = |_| format!("{:?} is not a 32-bit integer", truncate_for_message(value));
            value.parse::<i32>().map_err(message)
        };

        match key.to_ascii_lowercase().as_str() {
            "user" => name_lists.push(value),
            "group" => {
                starts_with_groups |= name_lists.is_empty() && value != "*";
                name_lists.push(value);
            }
            "max_priority" => max_priority = Some(parse_priority()?),
            "default_priority" => {
                parse_priority()?;
            }
            _ => {
                return Err(format!(
                    "the key {:?} is not user, group, max_priority or default_priority",
                    truncate_for_message(key)
                ));
            }
        }
    }

    // Hadoop reads the first list as users and the second as groups, regardless of their keys.
    let users = name_lists.first().ok_or("an entry has no user or group")?;
    let groups = name_lists.get(1).unwrap_or(&"");
    Ok(PriorityAclEntry {
        acl: Acl::parse(&format!("{users} {groups}")),
        max_priority: max_priority.ok_or("an entry has no max_priority")?,
        starts_with_groups,
    })
}

/// Reports each of these ACLs that is invalid or misleading, including those of templates.
pub fn validate_priority_acls(index: &PropertyIndex, diagnostics: &mut Diagnostics) {
    let mut properties = Vec::new();
    for path in index.iter_paths() {
        let queue_properties = index.view_queue(path);
        let all_properties = queue_properties.iter().map(|(_, property)| property);
        properties.extend(all_properties.filter(|property| property.key.ends_with(PRIORITY_ACL)));
    }
    properties.sort_unstable_by(|left, right| left.key.cmp(&right.key));

    for property in properties {
        match PriorityAcl::parse(&property.value) {
            Err(message) => diagnostics.add_error(property, "BAD_VALUE", message),
            Ok(acl) if acl.entries.iter().any(|entry| entry.starts_with_groups) => {
                let message = "Hadoop reads the first list of an entry as users, even after group=: add user=NAME before it";
                diagnostics.add_warning(property, "ACL_ORDER", message);
            }
            Ok(acl) if acl.is_unrestricted() && !matches!(property.value.trim(), "*" | "") => {
                let message = "the ACL restricts no user, because it has no entry such as [user=NAME max_priority=5]";
                diagnostics.add_warning(property, "ACL_WITHOUT_EFFECT", message);
            }
            Ok(_) => {}
        }
    }
}
