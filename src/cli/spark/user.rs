//! Finds the user that a `spark-submit` command would run as, and makes it run as its job's user.

use anyhow::ensure;

use super::{
    options::SparkOptions,
    properties::{PRINCIPAL, Properties, Variables},
};
use crate::{
    cli::usage_error::UsageError,
    clusters::yarn::{check_hadoop_user, get_short_name},
};

const PROXY_OPTION: &str = "--proxy-user";
const PROXY_VARIABLE: &str = "HADOOP_PROXY_USER";
const LOGIN_VARIABLE: &str = "HADOOP_USER_NAME";
/// The name of `PRINCIPAL` before Spark 3, which Spark still reads.
const DEPRECATED_PRINCIPAL: &str = "spark.yarn.principal";

/// The setting that determines the application's user, with its value. Earlier variants take precedence.
#[derive(Clone, Copy)]
pub enum UserSource<'a> {
    ProxyOption(&'a str),
    Principal(&'a str),
    ProxyVariable(&'a str),
    /// Empty if the variable is unset.
    LoginVariable(&'a str),
}

impl<'a> UserSource<'a> {
    pub fn find(
        options: &'a SparkOptions,
        properties: &'a Properties,
        variables: &'a Variables,
    ) -> Self {
        let get_value = |values: &'a Variables, key: &str| {
            values
                .get(key)
                .map(String::as_str)
                .filter(|value| !value.is_empty())
        };
        let principal =
            get_value(properties, PRINCIPAL).or(get_value(properties, DEPRECATED_PRINCIPAL));

        if let Some(user) = options.get_value(PROXY_OPTION) {
            Self::ProxyOption(user)
        } else if let Some(principal) = principal {
            Self::Principal(principal)
        } else if let Some(user) = get_value(variables, PROXY_VARIABLE) {
            Self::ProxyVariable(user)
        } else {
            Self::LoginVariable(get_value(variables, LOGIN_VARIABLE).unwrap_or_default())
        }
    }

    /// Returns the user to request for the job; empty if Spark's settings specify none.
    pub fn get_user(self) -> &'a str {
        match self {
            Self::Principal(principal) => get_short_name(principal),
            Self::ProxyOption(user) | Self::ProxyVariable(user) | Self::LoginVariable(user) => user,
        }
    }

    /// Fails if `--user` contradicts `--proxy-user`. It may differ from a principal, which a cluster can map to any user.
    pub fn check_user_flag(self, user_flag: Option<&str>) -> anyhow::Result<()> {
        if let (Self::ProxyOption(proxy_user), Some(user)) = (self, user_flag) {
            ensure!(
                proxy_user == user,
                UsageError(format!(
                    "the user is set twice: to {user} for `run`, and to {proxy_user} for spark-submit"
                ))
            );
        }
        Ok(())
    }

    /// Fails if the application would not belong to the enclosing job, whose user is `job_user`.
    pub fn check_enclosing_user(self, job_user: &str) -> anyhow::Result<()> {
        let user = self.get_user();
        let matches_job = match self {
            Self::LoginVariable(_) => true,
            // The cluster may convert a principal to lower case.
            Self::Principal(_) => user == job_user || user.to_lowercase() == job_user,
            Self::ProxyOption(_) | Self::ProxyVariable(_) => user == job_user,
        };
        ensure!(
            matches_job || job_user.is_empty(),
            UsageError(format!(
                "Spark would run as {user}, but the enclosing job belongs to {job_user}: use the same user for both"
            ))
        );
        Ok(())
    }

    /// Sets `job_user` in `variables`, which override `inherited_variables`, or returns the options that set it.
    /// Fails if Hadoop would receive a name that it truncates.
    pub fn apply_job_user(
        self,
        job_user: &str,
        variables: &mut Variables,
        inherited_variables: &Variables,
    ) -> anyhow::Result<Vec<String>> {
        // Without a gateway, the job may have no user.
        let user = if job_user.is_empty() {
            self.get_user()
        } else {
            job_user
        };
        check_hadoop_user(user)?;

        let mut options = Vec::new();
        match self {
            _ if user.is_empty() => {}
            Self::ProxyOption(proxy_user) if proxy_user == user => {}
            Self::ProxyOption(_) => options = vec![PROXY_OPTION.to_owned(), user.to_owned()],
            Self::ProxyVariable(_) => {
                variables.insert(PROXY_VARIABLE.into(), user.into());
            }
            // A cluster without Kerberos ignores the principal.
            Self::Principal(_) | Self::LoginVariable(_) => {
                variables.insert(LOGIN_VARIABLE.into(), user.into());
            }
        }

        for name in [LOGIN_VARIABLE, PROXY_VARIABLE] {
            if let Some(value) = variables.get(name).or(inherited_variables.get(name)) {
                check_hadoop_user(value).map_err(|error| error.context(name))?;
            }
        }
        Ok(options)
    }
}
