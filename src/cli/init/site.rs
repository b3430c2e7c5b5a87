//! Generates the `yarn-site.xml` of a fleet. Entry point: [`build_xml`].

use std::collections::BTreeSet;

use super::source::SourceCluster;
use crate::{pb, text::PropertyList};

const ACL_KEY: &str = "yarn.acl.enable";

pub fn build_xml(clusters: &[SourceCluster]) -> Vec<u8> {
    let mut properties = PropertyList::default();
    add_allocation_limits(clusters, &mut properties);

    // A cluster that does not serve its settings is assumed to be secured.
    let enforces_acls = clusters
        .iter()
        .any(|cluster| cluster.description.get_bool_property(ACL_KEY) != Some(false));
    properties.add_property(ACL_KEY.into(), enforces_acls.to_string());

    let custom_names: BTreeSet<&str> = clusters
        .iter()
        .flat_map(|cluster| cluster.description.capacity.values())
        .flat_map(|total| total.custom.keys().map(String::as_str))
        .collect();
    if counts_vcores(clusters) && !custom_names.is_empty() {
        let value = Vec::from_iter(custom_names).join(",");
        properties.add_property("yarn.resource-types".into(), value);
    }

    properties
        .to_xml("The site settings of the fleet. The allocation limits span those of all clusters.")
}

/// Whether the fleet uses `DominantResourceCalculator`: some cluster does, and none is known not to.
pub fn counts_vcores(clusters: &[SourceCluster]) -> bool {
    let known_values = clusters
        .iter()
        .filter_map(|cluster| cluster.description.counts_vcores);
    known_values.min().unwrap_or(false)
}

fn add_allocation_limits(clusters: &[SourceCluster], properties: &mut PropertyList) {
    let min_memory_mb = clusters
        .iter()
        .filter_map(|cluster| cluster.description.get_minimum_allocation_mb())
        .min();

    // Releases before 3.3 report no maximum for a queue.
    let find_maximum = |key: &str, get_amount: fn(&pb::Resources) -> i64| {
        let amounts = clusters.iter().flat_map(|cluster| {
            let queues = cluster.description.queues.iter();
            let queue_amounts = queues
                .flat_map(|queue| &queue.maximum_allocation)
                .map(get_amount);
            queue_amounts.chain(cluster.description.parse_property(key))
        });
        (key.to_owned(), amounts.max())
    };

    for (name, amount) in [
        (
            "yarn.scheduler.minimum-allocation-mb".to_owned(),
            min_memory_mb,
        ),
        find_maximum("yarn.scheduler.maximum-allocation-mb", |maximum| {
            maximum.memory_mb
        }),
        find_maximum("yarn.scheduler.maximum-allocation-vcores", |maximum| {
            maximum.vcores as i64
        }),
    ] {
        if let Some(amount) = amount
            && amount > 0
        {
            properties.add_property(name, amount.to_string());
        }
    }
}
