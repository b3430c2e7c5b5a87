//! Converts the arguments of `queues set` and `queues unset` to property keys.

use crate::{
    cli::usage_error::UsageError,
    queue_path::is_within,
    queues::{GATEWAY_PREFIX, is_gateway_property_name},
};

/// An argument, and the queue that precedes it.
#[derive(Debug, PartialEq)]
pub struct QueueArgument<'a> {
    /// `None` if `item` has a full key.
    pub queue: Option<&'a str>,
    pub item: &'a str,
}

pub fn is_full_path(name: &str) -> bool {
    is_within(name, "root")
}

/// Whether `name` is not relative to a queue, wherever it occurs in the arguments.
fn is_full_key(name: &str) -> bool {
    ["root.", "yarn.", GATEWAY_PREFIX]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

/// Parses `[KEY=VALUE]... [QUEUE NAME=VALUE...]...`.
pub fn parse_assignments(arguments: &[String]) -> Result<Vec<QueueArgument<'_>>, UsageError> {
    let mut assignments = Vec::new();
    let mut queue = None;

    for (index, argument) in arguments.iter().enumerate() {
        if argument.contains('=') {
            assignments.push(QueueArgument {
                queue: queue.filter(|_| !is_full_key(argument)),
                item: argument,
            });
        } else if arguments
            .get(index + 1)
            .is_some_and(|next| next.contains('='))
        {
            queue = Some(argument.as_str());
        } else {
            return Err(UsageError(format!(
                "{argument:?} must be NAME=VALUE, or a queue that NAME=VALUE follows"
            )));
        }
    }
    Ok(assignments)
}

/// Parses `[KEY]... [QUEUE NAME...]...`. A full path is a queue if a name follows it, and otherwise a key.
pub fn parse_names(arguments: &[String]) -> Vec<QueueArgument<'_>> {
    let mut names = Vec::new();
    let mut queue = None;

    for (index, argument) in arguments.iter().enumerate() {
        let next = arguments.get(index + 1);
        let precedes_name = next.is_some_and(|next| !is_full_key(next) && !is_full_path(next));
        if is_full_path(argument) && precedes_name {
            queue = Some(argument.as_str());
        } else {
            names.push(QueueArgument {
                queue: queue.filter(|_| !is_full_key(argument)),
                item: argument,
            });
        }
    }
    names
}

/// Returns the key of the property `name` of the queue at `path`, or `name` itself if there is no queue.
pub fn build_key(path: Option<&str>, name: &str) -> String {
    match path {
        Some(path) if is_gateway_property_name(name) => {
            format!("{GATEWAY_PREFIX}{path}.{name}")
        }
        Some(path) => format!("{path}.{name}"),
        None => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split_arguments(text: &str) -> Vec<String> {
        text.split(' ').map(str::to_owned).collect()
    }

    fn join_keys(arguments: &[QueueArgument]) -> String {
        let keys: Vec<_> = arguments
            .iter()
            .map(|argument| build_key(argument.queue, argument.item))
            .collect();
        keys.join(" ")
    }

    #[test]
    fn assignments_belong_to_the_preceding_queue() {
        let arguments = split_arguments(
            "maximum-applications=5 root.a capacity=1 root.c.state=x root queues=a",
        );
        assert_eq!(
            join_keys(&parse_assignments(&arguments).unwrap()),
            "maximum-applications=5 root.a.capacity=1 root.c.state=x root.queues=a"
        );
    }

    #[test]
    fn queue_without_an_assignment_is_rejected() {
        for text in ["root.a", "root.a capacity 40", "root.a capacity=1 root.b"] {
            assert!(parse_assignments(&split_arguments(text)).is_err(), "{text}");
        }
    }

    #[test]
    fn full_path_is_a_queue_only_before_a_name() {
        for (text, expected_keys) in [
            (
                "root.a capacity mode root queues",
                "root.a.capacity schedgate.root.a.mode root.queues",
            ),
            (
                "root.a.capacity root.b.capacity",
                "root.a.capacity root.b.capacity",
            ),
            (
                "maximum-applications root.a.state root queues",
                "maximum-applications root.a.state root.queues",
            ),
        ] {
            assert_eq!(
                join_keys(&parse_names(&split_arguments(text))),
                expected_keys
            );
        }
    }
}
