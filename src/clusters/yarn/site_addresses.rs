//! Reads the addresses of a cluster's ResourceManagers from its site properties.

use std::collections::BTreeMap;

use http::uri::Authority;

const KEY_PREFIX: &str = "yarn.resourcemanager";
/// The hosts with which a server listens on every interface.
const WILDCARD_HOSTS: [&str; 2] = ["0.0.0.0", "[::]"];

/// The values for the settings of the same names. Both have one entry for each ResourceManager.
#[derive(Clone, Debug, PartialEq)]
pub struct SiteAddresses {
    pub rpc_addresses: Vec<String>,
    pub scheduler_addresses: Vec<String>,
}

impl SiteAddresses {
    /// `web_host` is the host that served `properties`. Returns `None` if any address is unknown.
    pub fn from_properties(properties: &BTreeMap<String, String>, web_host: &str) -> Option<Self> {
        let get_value = |name: &str| Some(properties.get(&format!("{KEY_PREFIX}.{name}"))?.trim());
        let is_ha = get_value("ha.enabled").is_some_and(|value| value.eq_ignore_ascii_case("true"));

        let list_addresses = |name: &str| -> Option<Vec<String>> {
            if is_ha {
                let ids = get_value("ha.rm-ids")?.split(',');
                return ids
                    .map(|id| resolve_address(get_value(&format!("{name}.{}", id.trim()))?, None))
                    .collect();
            }
            Some(vec![resolve_address(get_value(name)?, Some(web_host))?])
        };
        Some(Self {
            rpc_addresses: list_addresses("address")?,
            scheduler_addresses: list_addresses("scheduler.address")?,
        })
    }
}

/// Replaces a wildcard host with `default_host`.
fn resolve_address(address: &str, default_host: Option<&str>) -> Option<String> {
    let authority: Authority = address.parse().ok()?;
    let (mut host, port) = (authority.host(), authority.port_u16()?);
    if WILDCARD_HOSTS.contains(&host) {
        host = default_host?;
    }
    Some(format!("{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_only_if_all_are_known() {
        let ha_properties = "ha.enabled=TRUE ha.rm-ids=a,b address.a=a:1 scheduler.address.a=a:2";
        for (text, expected) in [
            ("address=rm:1 scheduler.address=rm:2", Some("rm:1 rm:2")),
            (
                "address=0.0.0.0:1 scheduler.address=0.0.0.0:2",
                Some("web:1 web:2"),
            ),
            ("address=${unset}:1 scheduler.address=rm:2", None),
            ("address=rm scheduler.address=rm:2", None),
            (ha_properties, None),
            (
                &format!("{ha_properties} address.b=b:1 scheduler.address.b=b:2"),
                Some("a:1,b:1 a:2,b:2"),
            ),
        ] {
            let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            let properties = pairs
                .map(|(name, value)| (format!("{KEY_PREFIX}.{name}"), value.to_owned()))
                .collect();

            let actual = SiteAddresses::from_properties(&properties, "web").map(|addresses| {
                let rpc_addresses = addresses.rpc_addresses.join(",");
                format!(
                    "{rpc_addresses} {}",
                    addresses.scheduler_addresses.join(",")
                )
            });

            assert_eq!(actual.as_deref(), expected, "{text}");
        }
    }
}
