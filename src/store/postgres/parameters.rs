//! libpq's connection parameters: from the connection string, or else a service file, or else the environment.
//!
//! A parameter that specifies a requirement is either enforced, or rejected with an error that names it.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, anyhow, bail, ensure};

use self::Support::{Full, NoEffect, OnlyValues};
use super::{connection_string::ParameterValues, service_file::read_service};

/// The directory in which Debian's libpq searches for `pg_service.conf`.
const DEFAULT_SYSTEM_DIRECTORY: &str = "/etc/postgresql-common";

enum Support {
    Full,
    /// No value affects a client that uses UTF-8, no GSSAPI and only the primary.
    NoEffect,
    /// Any other value is invalid, or requires a feature that is not implemented.
    OnlyValues(&'static [&'static str]),
}

const TLS_VERSIONS: &[&str] = &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

/// The parameters for which libpq rejects an empty value, instead of using the default.
const NON_EMPTY_PARAMETERS: &[&str] = &[
    "sslmode",
    "sslcertmode",
    "sslnegotiation",
    "channel_binding",
    "target_session_attrs",
    "gssencmode",
];

/// The keyword, the environment variable (empty if there is none) and the support of each parameter.
#[rustfmt::skip]
const PARAMETERS: &[(&str, &str, Support)] = &[
    ("host", "PGHOST", Full),
    ("hostaddr", "PGHOSTADDR", Full),
    ("port", "PGPORT", Full),
    ("dbname", "PGDATABASE", Full),
    ("user", "PGUSER", Full),
    ("password", "PGPASSWORD", Full),
    ("passfile", "PGPASSFILE", Full),
    ("service", "PGSERVICE", Full),
    ("servicefile", "PGSERVICEFILE", Full),
    ("options", "PGOPTIONS", Full),
    ("application_name", "PGAPPNAME", Full),
    ("fallback_application_name", "", Full),
    ("connect_timeout", "PGCONNECT_TIMEOUT", Full),
    ("tcp_user_timeout", "", Full),
    ("keepalives", "", Full),
    ("keepalives_idle", "", Full),
    ("keepalives_interval", "", Full),
    ("keepalives_count", "", Full),
    ("sslmode", "PGSSLMODE", Full),
    ("sslrootcert", "PGSSLROOTCERT", Full),
    ("sslcrl", "PGSSLCRL", Full),
    ("sslcert", "PGSSLCERT", Full),
    ("sslkey", "PGSSLKEY", Full),
    ("sslcertmode", "PGSSLCERTMODE", OnlyValues(&["disable", "allow"])),
    ("sslsni", "PGSSLSNI", OnlyValues(&["0", "1"])),
    ("sslnegotiation", "PGSSLNEGOTIATION", OnlyValues(&["postgres", "direct"])),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION", OnlyValues(TLS_VERSIONS)),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION", OnlyValues(&["TLSv1.2", "TLSv1.3"])),
    ("channel_binding", "PGCHANNELBINDING", OnlyValues(&["disable", "prefer", "require"])),
    ("target_session_attrs", "PGTARGETSESSIONATTRS", OnlyValues(&["any", "read-write", "primary"])),
    ("gssencmode", "PGGSSENCMODE", OnlyValues(&["disable", "prefer"])),
    ("min_protocol_version", "PGMINPROTOCOLVERSION", OnlyValues(&["3.0"])),
    ("replication", "", OnlyValues(&["0", "false", "off", "no"])),
    ("require_auth", "PGREQUIREAUTH", OnlyValues(&[])),
    ("requirepeer", "PGREQUIREPEER", OnlyValues(&[])),
    ("sslcrldir", "PGSSLCRLDIR", OnlyValues(&[])),
    ("sslpassword", "", OnlyValues(&[])),
    ("sslkeylogfile", "", OnlyValues(&[])),
    ("scram_client_key", "", OnlyValues(&[])),
    ("scram_server_key", "", OnlyValues(&[])),
    ("oauth_issuer", "", OnlyValues(&[])),
    ("oauth_client_id", "", OnlyValues(&[])),
    ("oauth_client_secret", "", OnlyValues(&[])),
    ("oauth_scope", "", OnlyValues(&[])),
    ("client_encoding", "", NoEffect),
    ("load_balance_hosts", "", NoEffect),
    ("max_protocol_version", "", NoEffect),
    ("sslcompression", "", NoEffect),
    ("krbsrvname", "", NoEffect),
    ("gsslib", "", NoEffect),
    ("gssdelegation", "", NoEffect),
];

/// The effective values of the parameters.
pub struct Parameters {
    values: BTreeMap<&'static str, String>,
    /// The environment variables that supplied a value.
    variables: Vec<&'static str>,
    home_directory: Option<PathBuf>,
}

impl Parameters {
    /// Completes `explicit_values`. An empty variable is treated as unset, and an empty explicit value
    /// selects the default, except for `NON_EMPTY_PARAMETERS`.
    pub fn resolve_values(
        mut explicit_values: ParameterValues,
        home_directory: Option<PathBuf>,
        get_variable: impl Fn(&str) -> Option<OsString>,
    ) -> anyhow::Result<Self> {
        let read_variable = |variable: &str| {
            let value = get_variable(variable).filter(|value| !value.is_empty());
            value
                .map(OsString::into_string)
                .transpose()
                .map_err(|_| anyhow!("{variable} is not valid UTF-8"))
        };
        add_service_values(
            &mut explicit_values,
            home_directory.as_deref(),
            read_variable,
        )?;

        let mut resolved = Self {
            values: BTreeMap::new(),
            variables: Vec::new(),
            home_directory,
        };
        for &(keyword, variable, ref support) in PARAMETERS {
            let (source, value) = match explicit_values.remove(keyword) {
                Some(value) => (keyword, Some(value)),
                None if variable.is_empty() => continue,
                None => (variable, read_variable(variable)?),
            };
            ensure!(
                value.as_deref() != Some("") || !NON_EMPTY_PARAMETERS.contains(&keyword),
                "{keyword} must not be empty: set a value, or remove it"
            );
            let Some(value) = value.filter(|value| !value.is_empty()) else {
                continue;
            };

            let value = validate_value(source, value, support)?;
            resolved.values.insert(keyword, value);
            if source == variable {
                resolved.variables.push(variable);
            }
        }
        if let Some(keyword) = explicit_values.keys().next() {
            bail!("unknown option `{}`", keyword.escape_debug());
        }

        // The deprecated form of `sslmode=require` has the lowest precedence.
        if !resolved.values.contains_key("sslmode")
            && read_variable("PGREQUIRESSL")?.is_some_and(|value| value.starts_with('1'))
        {
            resolved.values.insert("sslmode", "require".into());
            resolved.variables.push("PGREQUIRESSL");
        }
        Ok(resolved)
    }

    pub fn get_value(&self, keyword: &str) -> Option<&str> {
        self.values.get(keyword).map(String::as_str)
    }

    pub fn parse_integer<T: FromStr>(&self, keyword: &str) -> anyhow::Result<Option<T>> {
        let Some(value) = self.get_value(keyword) else {
            return Ok(None);
        };
        match value.trim().parse() {
            Ok(integer) => Ok(Some(integer)),
            Err(_) => bail!("{keyword} must be a 32-bit integer, not {value:?}"),
        }
    }

    /// Returns the value of `keyword`, or else `default_path` in the home directory.
    pub fn get_path(&self, keyword: &str, default_path: &str) -> Option<PathBuf> {
        match self.get_value(keyword) {
            Some(path) => Some(path.into()),
            None => Some(self.home_directory.as_ref()?.join(default_path)),
        }
    }

    /// Like [`Self::get_path`], but the default applies only if its file exists.
    pub fn find_path(&self, keyword: &str, default_path: &str) -> Option<PathBuf> {
        self.get_path(keyword, default_path)
            .filter(|path| self.values.contains_key(keyword) || path.exists())
    }

    /// Adds the names of the environment variables in use to an `error` about the parameters' values.
    pub fn annotate_error(&self, error: anyhow::Error) -> anyhow::Error {
        if self.variables.is_empty() {
            return error;
        }
        error.context(format!(
            "with {} from the environment",
            self.variables.join(", ")
        ))
    }
}

/// Returns `value`, in its canonical case if it is one of a list. `source` is its keyword or variable.
fn validate_value(source: &str, value: String, support: &Support) -> anyhow::Result<String> {
    let OnlyValues(allowed_values) = support else {
        return Ok(value);
    };
    ensure!(
        !allowed_values.is_empty(),
        "{source} is not supported: unset it"
    );

    match allowed_values
        .iter()
        .find(|allowed| allowed.eq_ignore_ascii_case(&value))
    {
        Some(allowed) => Ok((*allowed).to_owned()),
        None => bail!(
            "{source} is supported only with the value {}, not {value:?}",
            allowed_values.join(" or ")
        ),
    }
}

/// If a service is selected, adds those of its values that are missing from `values`.
fn add_service_values(
    values: &mut ParameterValues,
    home_directory: Option<&Path>,
    read_variable: impl Fn(&str) -> anyhow::Result<Option<String>>,
) -> anyhow::Result<()> {
    let find_value = |keyword: &str, variable: &str| match values.get(keyword) {
        Some(value) => Ok(Some(value.clone()).filter(|value| !value.is_empty())),
        None => read_variable(variable),
    };
    let Some(service_name) = find_value("service", "PGSERVICE")? else {
        return Ok(());
    };

    let user_file = find_value("servicefile", "PGSERVICEFILE")?
        .map(PathBuf::from)
        .or_else(|| Some(home_directory?.join(".pg_service.conf")));
    let system_directory =
        read_variable("PGSYSCONFDIR")?.unwrap_or_else(|| DEFAULT_SYSTEM_DIRECTORY.into());
    let mut paths = Vec::from_iter(user_file);
    paths.push(Path::new(&system_directory).join("pg_service.conf"));

    let service_values = read_service(&service_name, &paths)
        .with_context(|| format!("service (or PGSERVICE) {service_name:?}"))?;
    for (keyword, value) in service_values {
        values.entry(keyword).or_insert(value);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::postgres::connection_string::parse_connection_string;

    fn resolve_text(text: &str, environment: &[(&str, &str)]) -> anyhow::Result<Parameters> {
        Parameters::resolve_values(parse_connection_string(text)?, None, |variable| {
            environment
                .iter()
                .find(|(name, _)| *name == variable)
                .map(|(_, value)| value.into())
        })
    }

    #[test]
    fn sslmode_follows_the_precedence_of_libpq() {
        let directory = tempfile::tempdir().unwrap();
        let service_file = "# comment\n[other]\nsslmode=allow\n[main]\r\n sslmode=verify-ca\r\n";
        std::fs::write(directory.path().join("pg_service.conf"), service_file).unwrap();
        let variables = [
            ("PGSSLMODE", "verify-full"),
            ("PGREQUIRESSL", "1"),
            ("PGSYSCONFDIR", directory.path().to_str().unwrap()),
        ];

        for (text, environment, expected) in [
            (
                "service=main sslmode=disable",
                &variables[..],
                Some("disable"),
            ),
            ("service=main", &variables, Some("verify-ca")),
            ("host=db", &variables, Some("verify-full")),
            ("host=db", &[("PGREQUIRESSL", "1")], Some("require")),
            ("host=db", &[("PGREQUIRESSL", "0"), ("PGSSLMODE", "")], None),
        ] {
            let resolved = resolve_text(text, environment).unwrap();
            assert_eq!(
                resolved.get_value("sslmode"),
                expected,
                "{text} {environment:?}"
            );
        }

        let error = resolve_text("service=missing", &variables).err().unwrap();
        assert!(format!("{error:#}").contains("is not defined in"));
    }

    #[test]
    fn empty_value_does_not_override_a_security_requirement() {
        for (keyword, variable, value) in [
            ("sslmode", "PGSSLMODE", "verify-full"),
            ("channel_binding", "PGCHANNELBINDING", "require"),
        ] {
            let result = resolve_text(
                &format!("postgres://db/jobs?{keyword}="),
                &[(variable, value)],
            );

            let message = result.err().unwrap().to_string();
            assert!(
                message.starts_with(&format!("{keyword} must not be empty")),
                "{message}"
            );
        }
    }

    #[test]
    fn unsupported_requirement_is_rejected_by_name() {
        for (keyword, variable, value) in [
            ("sslcrldir", "PGSSLCRLDIR", "crls"),
            ("gssencmode", "PGGSSENCMODE", "require"),
            ("require_auth", "PGREQUIREAUTH", "scram-sha-256"),
            ("requirepeer", "PGREQUIREPEER", "postgres"),
            ("sslcertmode", "PGSSLCERTMODE", "require"),
            ("target_session_attrs", "PGTARGETSESSIONATTRS", "standby"),
        ] {
            let explicit = resolve_text(&format!("{keyword}={value}"), &[]);
            assert!(explicit.err().unwrap().to_string().starts_with(keyword));
            let inherited = resolve_text("host=db", &[(variable, value)]);
            assert!(inherited.err().unwrap().to_string().starts_with(variable));
        }
        resolve_text("gssencmode=disable", &[("PGGSSENCMODE", "require")]).unwrap();
    }
}
