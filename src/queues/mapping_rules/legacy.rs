//! Hadoop's legacy rule format: `u:user:queue` and `g:group:queue`, or `name:queue` for application names.

use super::rule::{Action, Fallback, Matcher, ParsedRule, RuleDefinition};
use crate::error::truncate_for_message;

pub fn parse_user_group_rule(text: &str) -> Result<ParsedRule, String> {
    match split_fields(text)[..] {
        ["u", "%user", target] => Ok(build_rule(text, Matcher::AnyUser, target)),
        ["u", user, target] => Ok(build_rule(text, Matcher::User(user.into()), target)),
        ["g", group, target] => Ok(build_rule(text, Matcher::Group(group.into()), target)),
        _ => Err(format!(
            "{:?} is not u:user:queue or g:group:queue",
            truncate_for_message(text)
        )),
    }
}

pub fn parse_application_rule(text: &str) -> Result<ParsedRule, String> {
    match split_fields(text)[..] {
        [name, target] => Ok(build_rule(text, Matcher::Application(name.into()), target)),
        _ => Err(format!(
            "{:?} is not name:queue",
            truncate_for_message(text)
        )),
    }
}

/// Returns at most four fields, which suffices to detect an extra field.
fn split_fields(text: &str) -> Vec<&str> {
    text.split(':')
        .map(str::trim)
        .filter(|field| !field.is_empty())
        .take(4)
        .collect()
}

fn build_rule(text: &str, matcher: Matcher, target: &str) -> ParsedRule {
    let action = Action::Place {
        target: target.into(),
        allows_creation: true,
    };
    ParsedRule {
        definition: RuleDefinition {
            matcher,
            action,
            fallback: Fallback::PlaceDefault,
        },
        summary: text.into(),
    }
}
