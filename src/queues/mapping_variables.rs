//! The values of `%user` and the other mapping rule variables for one job, and their substitution.

use std::borrow::Cow;

use super::{
    limits::MAX_PATH_BYTES,
    mapping_rules::{Matcher, VARIABLES},
    tree::QueueTree,
};

/// The attributes of a job that placement depends on.
#[derive(Clone, Copy, Debug, Default)]
pub struct PlacementRequest<'a> {
    pub user: &'a str,
    /// The primary group is first.
    pub groups: &'a [String],
    /// The queue as submitted; empty means `default`.
    pub queue: &'a str,
    pub job_name: &'a str,
}

pub struct VariableContext<'a> {
    tree: &'a QueueTree,
    request: &'a PlacementRequest<'a>,
    default_queue: Cow<'a, str>,
}

impl<'a> VariableContext<'a> {
    pub fn new(tree: &'a QueueTree, request: &'a PlacementRequest<'a>) -> Self {
        Self {
            tree,
            request,
            default_queue: "root.default".into(),
        }
    }

    /// The value of `%default`.
    pub fn default_queue(&self) -> &str {
        &self.default_queue
    }

    pub fn set_default_queue(&mut self, template: &str) {
        self.default_queue = self.substitute_text(template).into_owned().into();
    }

    pub fn is_match(&self, matcher: &Matcher) -> bool {
        match matcher {
            Matcher::AnyUser => true,
            Matcher::User(user) => self.substitute_text(user) == self.request.user,
            Matcher::Application(name) => self.substitute_text(name) == self.request.job_name,
            Matcher::Group(group) => {
                let group = self.substitute_text(group);
                self.request
                    .groups
                    .iter()
                    .any(|user_group| *user_group == group)
            }
        }
    }

    /// Substitutes the variables that are whole segments of `template`.
    pub fn substitute_path<'t>(&self, template: &'t str) -> Cow<'t, str> {
        if !template.contains('%') {
            return template.into();
        }

        let mut path = String::new();
        for segment in template.split('.') {
            let value = if segment == "%secondary_group" {
                Some(self.find_secondary_group(&path))
            } else {
                self.get_value(segment)
            };
            path.push_str(value.as_deref().unwrap_or(segment));
            path.push('.');

            if path.len() > 2 * MAX_PATH_BYTES {
                break;
            }
        }
        path.pop();
        path.into()
    }

    /// Substitutes variables at any position. A variable whose expansion would exceed `MAX_PATH_BYTES` is not
    /// substituted, so that rules cannot cause unbounded growth.
    fn substitute_text<'t>(&self, template: &'t str) -> Cow<'t, str> {
        let mut text = Cow::from(template);
        if !template.contains('%') {
            return text;
        }

        for variable in VARIABLES {
            let occurrence_count = text.matches(variable).count();
            if occurrence_count > 0
                && let Some(value) = self.get_value(variable)
                && occurrence_count * value.len() <= MAX_PATH_BYTES
            {
                text = text.replace(variable, &value).into();
            }
        }
        text
    }

    fn get_value(&self, variable: &str) -> Option<Cow<'_, str>> {
        let request = self.request;
        let value = match variable {
            "%user" => escape_dots(request.user),
            "%primary_group" => escape_dots(request.groups.first().map_or("", String::as_str)),
            "%application" => request.job_name.into(),
            "%specified" if request.queue == "default" => "".into(),
            "%specified" => request.queue.into(),
            "%default" => self.default_queue().into(),
            _ => return None,
        };
        Some(value)
    }

    /// Returns the first non-primary group that names an existing queue when appended to `path_prefix`.
    fn find_secondary_group(&self, path_prefix: &str) -> Cow<'_, str> {
        let secondary_groups = self.request.groups.iter().skip(1);
        secondary_groups
            .map(|group| escape_dots(group))
            .find(|group| {
                self.tree
                    .find_queue(&[path_prefix, group].concat())
                    .is_some()
            })
            .unwrap_or_default()
    }
}

fn escape_dots(name: &str) -> Cow<'_, str> {
    if name.contains('.') {
        name.replace('.', "_dot_").into()
    } else {
        name.into()
    }
}
