//! Maps Kerberos principals to user names, as `hadoop.security.auth_to_local` does with Hadoop's
//! default mechanism. Entry point: [`AuthToLocal::map_principal`].

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::error::truncate_for_message;

/// Hadoop's grammar, in which a filter cannot contain `)`, nor a substitution `/`.
static RULE_SYNTAX: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x) ^ \s* (?: DEFAULT
        | RULE: \[ (?<count>[0-9]+) : (?<format>[^\]]*) \]
          (?: \( (?<filter>[^)]*) \) )?
          (?: s/ (?<pattern>[^/]*) / (?<replacement>[^/]*) / (?<global>g)? )?
        ) /? (?<lowercase>L)? \s*";
    Regex::new(pattern).expect("the pattern is valid")
});

/// `primary[/instance][@realm]`.
#[derive(Debug, PartialEq)]
pub struct Principal<'a> {
    pub primary: &'a str,
    pub instance: Option<&'a str>,
    pub realm: Option<&'a str>,
}

impl<'a> Principal<'a> {
    /// Rejects an escaped separator too, which would otherwise be read as an unescaped one.
    pub fn parse(text: &'a str) -> Option<Self> {
        let (name, realm) = split_suffix(text, '@');
        let (primary, instance) = split_suffix(name, '/');

        let is_valid = [Some(primary), instance, realm]
            .into_iter()
            .flatten()
            .all(|part| !part.is_empty() && !part.contains(['/', '@', '\\']));
        is_valid.then_some(Self {
            primary,
            instance,
            realm,
        })
    }
}

fn split_suffix(text: &str, separator: char) -> (&str, Option<&str>) {
    match text.split_once(separator) {
        Some((prefix, suffix)) => (prefix, Some(suffix)),
        None => (text, None),
    }
}

pub struct AuthToLocal {
    rules: Vec<Rule>,
    default_realm: String,
}

impl AuthToLocal {
    /// `text` is rules separated by whitespace. `DEFAULT` applies to `default_realm`.
    pub fn parse(text: &str, default_realm: &str) -> Result<Self, String> {
        let mut rules = Vec::new();
        let mut remaining_text = text.trim();
        while !remaining_text.is_empty() {
            let captures = RULE_SYNTAX.captures(remaining_text).ok_or_else(|| {
                format!(
                    "expected DEFAULT or RULE:[COUNT:FORMAT](FILTER)s/PATTERN/REPLACEMENT/ at {:?}",
                    truncate_for_message(remaining_text)
                )
            })?;

            let rule_text = &captures[0];
            let rule = Rule::parse(&captures)
                .map_err(|cause| format!("{:?}: {cause}", rule_text.trim()))?;
            rules.push(rule);
            remaining_text = &remaining_text[rule_text.len()..];
        }

        Ok(Self {
            rules,
            default_realm: default_realm.to_owned(),
        })
    }

    /// Applies the first rule that matches. A name without an instance or a realm maps to itself.
    pub fn map_principal(&self, text: &str) -> Result<String, String> {
        let build_error = |cause| format!("the principal {:?} {cause}", truncate_for_message(text));
        let principal = Principal::parse(text).ok_or_else(|| build_error("is malformed"))?;
        let parameters = match (principal.realm, principal.instance) {
            (Some(realm), Some(instance)) => vec![realm, principal.primary, instance],
            (Some(realm), None) => vec![realm, principal.primary],
            (None, Some(_)) => return Err(build_error("has no realm")),
            (None, None) => return Ok(text.to_owned()),
        };

        let user = self
            .rules
            .iter()
            .find_map(|rule| rule.map_parameters(&parameters, &self.default_realm))
            .ok_or_else(|| build_error("matches no auth_to_local rule"))?;
        if user.contains(['/', '@']) {
            return Err(build_error(
                "matches an auth_to_local rule whose result contains / or @",
            ));
        }
        Ok(user)
    }
}

enum Rule {
    Default,
    Format(FormatRule),
}

struct FormatRule {
    component_count: usize,
    format: Template,
    /// Anchored at both ends.
    filter: Option<Regex>,
    substitution: Option<Substitution>,
    is_lowercase: bool,
}

impl Rule {
    fn parse(captures: &Captures) -> Result<Self, String> {
        let get_text = |name| captures.name(name).map(|group| group.as_str());
        let Some(count) = get_text("count") else {
            return Ok(Self::Default);
        };

        let component_count = count.parse().map_err(|_| "the count is too large")?;
        let filter = get_text("filter").map(|filter| compile_regex(&format!("^(?:{filter})$")));
        let substitution = get_text("pattern").map(|_| Substitution::parse(captures));
        Ok(Self::Format(FormatRule {
            component_count,
            format: Template::parse(&captures["format"], component_count)?,
            filter: filter.transpose()?,
            substitution: substitution.transpose()?,
            is_lowercase: get_text("lowercase").is_some(),
        }))
    }

    /// `parameters` is the realm and then the components. Returns `None` if the rule does not match.
    fn map_parameters(&self, parameters: &[&str], default_realm: &str) -> Option<String> {
        let Self::Format(rule) = self else {
            return (parameters[0] == default_realm).then(|| parameters[1].to_owned());
        };
        if parameters.len() - 1 != rule.component_count {
            return None;
        }

        let mut name = rule.format.expand_parameters(|index| parameters[index]);
        if let Some(filter) = &rule.filter
            && !filter.is_match(&name)
        {
            return None;
        }

        if let Some(substitution) = &rule.substitution {
            name = substitution.replace_matches(&name);
        }
        if rule.is_lowercase {
            name = name.to_lowercase();
        }
        Some(name)
    }
}

struct Substitution {
    pattern: Regex,
    replacement: Template,
    /// Zero means all.
    max_count: usize,
}

impl Substitution {
    fn parse(captures: &Captures) -> Result<Self, String> {
        let pattern = compile_regex(&captures["pattern"])?;
        Ok(Self {
            replacement: Template::parse(&captures["replacement"], pattern.captures_len() - 1)?,
            pattern,
            max_count: usize::from(captures.name("global").is_none()),
        })
    }

    fn replace_matches(&self, name: &str) -> String {
        let expand_replacement = |groups: &Captures| {
            self.replacement
                .expand_parameters(|index| groups.get(index).map_or("", |group| group.as_str()))
        };
        self.pattern
            .replacen(name, self.max_count, expand_replacement)
            .into_owned()
    }
}

fn compile_regex(pattern: &str) -> Result<Regex, String> {
    Regex::new(pattern).map_err(|error| error.to_string())
}

/// Text in which `$N` is a parameter, and a backslash escapes the next character.
struct Template(Vec<TemplatePart>);

enum TemplatePart {
    Literal(char),
    Parameter(usize),
}

impl Template {
    fn parse(text: &str, max_index: usize) -> Result<Self, String> {
        let mut parts = Vec::new();
        let mut characters = text.chars();
        while let Some(character) = characters.next() {
            let part = match character {
                '\\' => characters.next().map(TemplatePart::Literal),
                '$' => characters
                    .next()
                    .and_then(|digit| digit.to_digit(10))
                    .filter(|index| *index as usize <= max_index)
                    .map(|index| TemplatePart::Parameter(index as usize)),
                _ => Some(TemplatePart::Literal(character)),
            };
            parts.push(part.ok_or_else(|| {
                format!("{text:?} may refer only to $0 to ${max_index}, and must not end with \\")
            })?);
        }
        Ok(Self(parts))
    }

    fn expand_parameters<'a>(&self, get_parameter: impl Fn(usize) -> &'a str) -> String {
        let mut text = String::new();
        for part in &self.0 {
            match part {
                TemplatePart::Literal(character) => text.push(*character),
                TemplatePart::Parameter(index) => text.push_str(get_parameter(*index)),
            }
        }
        text
    }
}
