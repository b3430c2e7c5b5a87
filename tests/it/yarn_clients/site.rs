//! `schedgate yarn-site`.

use std::{collections::BTreeMap, process::Output};

use crate::harness::{GatewayDirectory, build_command};

const LISTEN_SETTINGS: &str = "advertise = 'gate:7733'\n[hadoop_rpc]\nlisten = '0.0.0.0:8032'\n";

fn run_yarn_site(settings: &str, arguments: &[&str]) -> Output {
    let directory = GatewayDirectory::new(settings);
    let mut command = build_command();
    command.current_dir(directory.path()).arg("yarn-site");
    command.args(arguments).output().unwrap()
}

/// The keys are without their common prefix, and the values are not unescaped.
fn read_properties(settings: &str, arguments: &[&str]) -> BTreeMap<String, String> {
    let output = run_yarn_site(settings, arguments);
    assert!(output.status.success(), "{output:?}");

    let parse_property = |line: &str| {
        let (_, property) = line.split_once("<name>yarn.resourcemanager.")?;
        let (name, value) = property.split_once("</name><value>")?;
        Some((name.to_owned(), value.split_once("</value>")?.0.to_owned()))
    };
    let document = String::from_utf8(output.stdout).unwrap();
    document.lines().filter_map(parse_property).collect()
}

#[test]
fn single_gateway_address_disables_ha() {
    let properties = read_properties(LISTEN_SETTINGS, &[]);

    assert_eq!(properties["ha.enabled"], "false");
    assert_eq!(properties["address"], "gate:8032");
    assert_eq!(
        properties["scheduler.address"],
        "${env.SCHEDGATE_SCHEDULER_ADDRESS}"
    );
    assert_eq!(
        properties["webapp.address"],
        "${env.SCHEDGATE_WEBAPP_ADDRESS}"
    );
}

#[test]
fn each_replica_and_each_resource_manager_has_an_id() {
    let settings =
        "[[clusters]]\nid = 'east'\nkind = 'yarn'\nrpc_addresses = ['a:1', 'b:1', 'c:1']";

    let properties = read_properties(settings, &["gate1:8032", "gate2:8032"]);

    assert_eq!(properties["ha.rm-ids"], "gateway1,gateway2,gateway3");
    let addresses = [1, 2, 3].map(|number| &properties[&format!("address.gateway{number}")]);
    assert_eq!(addresses, ["gate1:8032", "gate2:8032", "gate1:8032"]);
    let scheduler_address = &properties["scheduler.address.gateway3"];
    assert_eq!(scheduler_address, "${env.SCHEDGATE_SCHEDULER_ADDRESS_3}");
}

#[test]
fn principal_pattern_matches_the_gateway_and_is_escaped() {
    let arguments = ["--kerberos-principal", "schedgate/gate@R&D.COM"];

    let properties = read_properties(LISTEN_SETTINGS, &arguments);

    assert_eq!(
        properties["principal.pattern"],
        "{schedgate,yarn}/*@R&amp;D.COM"
    );
    assert!(!properties.contains_key("principal"));
}

#[test]
fn invalid_arguments_are_usage_errors() {
    for (arguments, expected_cause) in [
        (&[][..], "hadoop_rpc.listen"),
        (&["gate"], "HOST:PORT"),
        (&["0.0.0.0:8032"], "wildcard address"),
        (&["[::]:8032"], "wildcard address"),
        (&["gate:1", "--resource-managers", "9"], "the limit is 8"),
        (&["gate:1", "--kerberos-principal", "schedgate"], "no realm"),
    ] {
        let output = run_yarn_site("", arguments);

        assert_eq!(output.status.code(), Some(2), "{output:?}");
        let message = String::from_utf8(output.stderr).unwrap();
        assert!(message.contains(expected_cause), "{message}");
    }
}
