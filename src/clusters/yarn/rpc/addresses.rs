//! The addresses of a cluster's ResourceManagers, and the variables that pass them to an ApplicationMaster.
//!
//! A client's configuration is submitted with its job, but cannot name the cluster that the gateway
//! will choose. It refers to these variables instead.

use url::Url;

use crate::hadoop::pb::EnvironmentEntry;

pub const SCHEDULER_ADDRESS_VARIABLE: &str = "SCHEDGATE_SCHEDULER_ADDRESS";
pub const WEBAPP_ADDRESS_VARIABLE: &str = "SCHEDGATE_WEBAPP_ADDRESS";
/// Each variable also has the forms `NAME_1` to `NAME_8`, one for each HA id of a client.
pub const MAX_NUMBERED_ADDRESSES: usize = 8;

/// Returns `name` and all its numbered forms. `name` and `NAME_1` have the address at
/// `active_index`, and the later ones continue cyclically through `addresses`.
pub fn build_address_variables(
    name: &str,
    addresses: &[String],
    active_index: usize,
) -> Vec<EnvironmentEntry> {
    let build_entry = |key, address: &String| EnvironmentEntry {
        key: Some(key),
        value: Some(address.clone()),
    };

    let mut entries = vec![build_entry(name.to_owned(), &addresses[active_index])];
    let rotated_addresses = addresses.iter().cycle().skip(active_index);
    for (number, address) in (1..=MAX_NUMBERED_ADDRESSES).zip(rotated_addresses) {
        entries.push(build_entry(format!("{name}_{number}"), address));
    }
    entries
}

/// Returns the `HOST:PORT` of `url`.
pub fn to_web_address(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    format!("{host}:{}", url.port_or_known_default().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_start_at_the_active_address_and_cycle() {
        let addresses = ["a", "b", "c"].map(String::from);

        let entries = build_address_variables("X", &addresses, 1);

        let assignments: Vec<_> = entries
            .iter()
            .map(|entry| format!("{}={}", entry.key(), entry.value()))
            .collect();
        assert_eq!(
            assignments.join(" "),
            "X=b X_1=b X_2=c X_3=a X_4=b X_5=c X_6=a X_7=b X_8=c"
        );
    }
}
