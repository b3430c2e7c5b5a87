//! The largest pods that the nodes of a cluster can run.

use super::state::ignore_unreported_resources;
use crate::job::PodSize;

/// The field tags are part of the store's format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct MaxPodSizes {
    /// Each is the size of one node, and none fits in another. They are sorted, so that the same
    /// nodes produce an equal value.
    #[prost(message, repeated, tag = "1")]
    pub sizes: Vec<PodSize>,
}

impl MaxPodSizes {
    /// Whether one node has all the resources of `pod`. As for a partition, disk and network count
    /// only if the node has a capacity for them.
    pub fn admits_pod(&self, pod: &PodSize) -> bool {
        let mut nodes = self
            .sizes
            .iter()
            .filter(|node| node.partition == pod.partition);
        nodes.any(|node| {
            let shortfall = pod.resources.excess_over(&node.resources);
            ignore_unreported_resources(shortfall, &node.resources).is_zero()
        })
    }
}

impl FromIterator<PodSize> for MaxPodSizes {
    fn from_iter<I: IntoIterator<Item = PodSize>>(nodes: I) -> Self {
        let is_within = |inner: &PodSize, outer: &PodSize| {
            inner.partition == outer.partition && inner.resources.fits_in(&outer.resources)
        };

        let mut sizes: Vec<PodSize> = Vec::new();
        for node in nodes {
            if !sizes.iter().any(|size| is_within(&node, size)) {
                sizes.retain(|size| !is_within(size, &node));
                sizes.push(node);
            }
        }

        sizes.sort_by_cached_key(|size| (size.partition.clone(), size.resources.to_string()));
        Self { sizes }
    }
}
