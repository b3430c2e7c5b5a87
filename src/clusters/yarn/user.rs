//! The user names that Hadoop accepts without changing them.

/// The characters at which Hadoop truncates a user name, since it parses each one as a Kerberos principal.
const PRINCIPAL_SEPARATORS: [char; 2] = ['@', '/'];
/// The settings that map a credential's name to the cluster's name for that user.
pub const MAPPING_SETTINGS: &str = "auth.strip_domains and auth.lowercase_users";

/// Fails if Hadoop would truncate `user`, and so act as another user.
pub fn check_hadoop_user(user: &str) -> anyhow::Result<()> {
    anyhow::ensure!(
        !user.contains(PRINCIPAL_SEPARATORS),
        "the user {user:?} contains '@' or '/', so Hadoop would run the job as {:?}: \
         use the cluster's name for the user, or add its domain to the gateway's auth.strip_domains",
        get_short_name(user)
    );
    Ok(())
}

/// Returns the user to which Hadoop's default rule maps the Kerberos `principal`.
pub fn get_short_name(principal: &str) -> &str {
    principal
        .split_once(PRINCIPAL_SEPARATORS)
        .map_or(principal, |(short_name, _)| short_name)
}
