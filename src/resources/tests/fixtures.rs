//! The property-test strategy that the resource tests share.

use proptest::prelude::*;

use crate::resources::Resources;

pub fn generate_resources() -> impl Strategy<Value = Resources> {
    let amount = prop_oneof![Just(0), 0..100_000_i64, 0..=i64::MAX];
    let millicores = 0..1_000_000_000_000_i64;

    (
        amount.clone(),
        millicores,
        amount.clone(),
        amount.clone(),
        amount,
    )
        .prop_map(|(memory_mb, millicores, disk_mb, gpu, ssd)| {
            let mut resources = Resources {
                memory_mb,
                millicores,
                disk_mb,
                ..Resources::ZERO
            };
            resources.set_custom("yarn.io/gpu", gpu);
            resources.set_custom("ssd", ssd);
            resources
        })
}
