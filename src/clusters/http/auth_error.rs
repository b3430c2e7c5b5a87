//! Decides whether a 401 or 403 response to a submission concerns the gateway's identity or the job's user.

use http::StatusCode;

/// Tokens after which an error message states a user name.
const USER_KEYWORDS: [&str; 5] = ["user", "username", "impersonate", "for", "by"];
/// Hadoop's text for a proxy user that calls from an unauthorized host. That user may own jobs too.
const WRONG_PROXY_HOST: &str = "Unauthorized connection for super-user";

/// Whether a submission was rejected because of the gateway's identity or host, regardless of the job.
///
/// `body` is the cluster's error text, with nothing added or removed. A 403 concerns the job only if it names `user`.
pub fn is_gateway_auth_error(status: StatusCode, body: &str, user: &str) -> bool {
    match status {
        StatusCode::UNAUTHORIZED => true,
        StatusCode::FORBIDDEN => body.contains(WRONG_PROXY_HOST) || !contains_user_name(body, user),
        _ => false,
    }
}

/// Whether `body` has `user` as a whole name, either first or after one of `USER_KEYWORDS`.
fn contains_user_name(body: &str, user: &str) -> bool {
    if user.is_empty() {
        return false;
    }

    body.match_indices(user).any(|(index, _)| {
        let prefix = &body[..index];
        // A period that ends a sentence is not part of the name.
        let suffix = body[index + user.len()..].trim_start_matches('.');

        let is_whole_name =
            !prefix.ends_with(is_name_character) && !suffix.starts_with(is_name_character);
        is_whole_name && can_precede_user_name(prefix)
    })
}

fn can_precede_user_name(prefix: &str) -> bool {
    let last_token = prefix
        .rsplit(|character| !is_name_character(character))
        .find(|token| !token.is_empty());
    last_token.is_none_or(|token| USER_KEYWORDS.contains(&token.to_lowercase().as_str()))
}

fn is_name_character(character: char) -> bool {
    character.is_alphanumeric() || "-_.@/".contains(character)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_403_is_a_gateway_error_unless_it_contains_the_user_name() {
        let wrong_host =
            "org.apache.hadoop.security.AccessControlException: this host is not allowed";
        for (body, user, expected) in [
            (wrong_host, "ann", true),
            (wrong_host, "hadoop", true),
            (wrong_host, "org", true),
            (wrong_host, "host", true),
            (wrong_host, "", true),
            ("no access for root.etl", "root", true),
            ("User ann.lee is unknown", "ann", true),
            ("Unauthorized connection for super-user: ann", "ann", true),
            ("User: gate is not allowed to impersonate ann", "ann", false),
            ("Access denied for 'ann.lee'", "ann.lee", false),
            ("Permission denied: user=ann.", "ann", false),
            ("ann may not submit", "ann", false),
        ] {
            assert_eq!(
                is_gateway_auth_error(StatusCode::FORBIDDEN, body, user),
                expected,
                "{user}: {body}"
            );
        }
    }
}
