//! The list of drivers, with one registration for each kind of cluster.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    kubernetes, mantis,
    runtime::{Driver, DriverRegistration},
    settings::ClusterSettings,
    yarn,
};
use crate::{pb::ClusterKind, scheduler::ClusterCapabilities};

/// A lease cluster has no driver, because its agent calls the gateway.
const REGISTRATIONS: &[DriverRegistration] = &[
    yarn::REGISTRATION,
    mantis::REGISTRATION,
    kubernetes::REGISTRATION,
];

/// Validates `settings` and creates the cluster's driver, if its kind has one.
pub fn create_driver(settings: &ClusterSettings) -> anyhow::Result<Option<Arc<dyn Driver>>> {
    let registration = REGISTRATIONS
        .iter()
        .find(|registration| registration.kind == settings.kind);
    let Some(registration) = registration else {
        settings.validate_keys(&[])?;
        return Ok(None);
    };

    settings.validate_keys(registration.setting_keys)?;
    let driver = (registration.create_driver)(settings)?;
    Ok(Some(driver))
}

/// Returns the capabilities that each driver declares for its kind of cluster.
pub fn list_capabilities() -> BTreeMap<ClusterKind, ClusterCapabilities> {
    REGISTRATIONS
        .iter()
        .map(|registration| (registration.kind.into(), registration.capabilities))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const YARN_TABLE: &str = "kind = 'yarn'\nurls = ['http://127.0.0.1:1']";

    fn assert_rejected(table: &str, expected_cause: &str) {
        let settings: ClusterSettings = toml::from_str(table).unwrap();

        let error = create_driver(&settings).err().expect(expected_cause);

        let message = format!("{error:#}");
        assert!(message.contains(expected_cause), "{message}");
        assert!(!message.contains("secret"), "{message}");
    }

    #[test]
    fn create_driver_rejects_invalid_urls() {
        for (urls, expected_cause) in [
            ("[]", "at least one URL"),
            ("['rm1:8088']", "is not a URL such as"),
            ("['http://me:secret@127.0.0.1:1']", "user name or password"),
        ] {
            assert_rejected(&format!("kind = 'yarn'\nurls = {urls}"), expected_cause);
        }
    }

    #[test]
    fn create_driver_rejects_invalid_yarn_settings() {
        for (keys, expected_cause) in [
            (
                "ca_file = 'missing.pem'",
                "cannot read the ca_file missing.pem",
            ),
            ("ca_file = 'Cargo.toml'", "no PEM certificate"),
            ("queue_names = { etl = 'batch' }", "is not a full path"),
            (
                "queue_names = { 'root.etl' = 'a.b' }",
                "neither a full path",
            ),
            ("poll_interval = '0s'", "poll_interval"),
            (
                "basic_auth_file = 'missing'",
                "cannot read the basic_auth_file missing",
            ),
            (
                "basic_auth_file = 'a'\nbearer_token_file = 'b'",
                "at most one of",
            ),
            (
                "kerberos_principal = 'a'\nbearer_token_file = 'b'",
                "at most one of",
            ),
            (
                "proxy_user = 'yarn'\nkerberos_principal = 'a'",
                "remove proxy_user",
            ),
        ] {
            assert_rejected(&format!("{YARN_TABLE}\n{keys}"), expected_cause);
        }
    }

    #[test]
    fn create_driver_rejects_invalid_rpc_settings() {
        for (keys, expected_cause) in [
            ("rpc_addresses = ['rm1']", "is not HOST:PORT"),
            ("rpc_addresses = ['http://rm1:8032']", "is not HOST:PORT"),
            ("scheduler_addresses = [':8030']", "is not HOST:PORT"),
            ("rpc_addresses = ['me:secret@rm1:8032']", "or password"),
            ("rpc_addresses = ['127.0.0.1:1']", "is already in urls"),
            (
                "rpc_addresses = ['rm1:8032']\nscheduler_addresses = ['rm1:8032']",
                "is already in rpc_addresses",
            ),
            (
                "rpc_addresses = ['rm1:8032', 'rm2:8032']\nscheduler_addresses = ['rm1:8030']",
                "but scheduler_addresses has 1",
            ),
            (
                "resource_manager_principal = 'rm/_HOST'",
                "without kerberos_principal",
            ),
        ] {
            assert_rejected(&format!("{YARN_TABLE}\n{keys}"), expected_cause);
        }

        assert_rejected(
            "kind = 'yarn'\nurls = ['http://rm1', 'http://rm2']\nrpc_addresses = ['rm1:8032']",
            "but rpc_addresses has 1",
        );
    }

    #[test]
    fn create_driver_rejects_a_key_of_another_kind() {
        assert_rejected(
            "ca_file = 'ca.pem'",
            "ca_file has no meaning for a lease cluster",
        );
        assert_rejected(
            "kind = 'mantis'\nproxy_user = 'a'",
            "proxy_user has no meaning for a mantis cluster",
        );
    }

    #[cfg(not(feature = "kerberos"))]
    #[test]
    fn create_driver_rejects_a_principal_without_the_kerberos_feature() {
        let table = format!("{YARN_TABLE}\nkerberos_principal = 'schedgate@EXAMPLE.COM'");

        assert_rejected(&table, "--features kerberos");
    }
}
