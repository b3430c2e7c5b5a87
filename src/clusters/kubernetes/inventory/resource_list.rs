//! Converts between Kubernetes's resource lists and [`Resources`].

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use super::quantity::parse_quantity;
use crate::resources::{GPU, KUBERNETES_GPU, Resources};

pub(super) const CPU: &str = "cpu";
pub(super) const MEMORY: &str = "memory";
const EPHEMERAL_STORAGE: &str = "ephemeral-storage";

const THOUSANDTHS_PER_UNIT: i128 = 1000;
const THOUSANDTHS_PER_MEBIBYTE: i128 = THOUSANDTHS_PER_UNIT << 20;
/// The limit on one pod's or node's amount. A sum that saturated could not be subtracted from again.
const MAX_AMOUNT: i128 = 1 << 40;

pub(super) type ResourceList = BTreeMap<String, Quantity>;

/// A request is rounded up, and a capacity down.
#[derive(Clone, Copy)]
pub(super) enum Rounding {
    Up,
    Down,
}

/// Exact amounts in thousandths, by their names in Kubernetes.
#[derive(Clone, Default)]
pub(super) struct Amounts<'a>(BTreeMap<&'a str, i128>);

impl<'a> Amounts<'a> {
    /// Omits a malformed quantity, which the API server does not store.
    pub fn from_list(list: &'a ResourceList) -> Self {
        let entries = list
            .iter()
            .filter_map(|(name, quantity)| Some((name.as_str(), parse_quantity(&quantity.0)?)));
        Self(entries.collect())
    }

    pub fn get_amount(&self, name: &str) -> Option<i128> {
        self.0.get(name).copied()
    }

    pub fn set_amount(&mut self, name: &'a str, amount: i128) {
        self.0.insert(name, amount);
    }

    pub fn add_amounts(&mut self, other: &Self) {
        for (name, amount) in &other.0 {
            *self.0.entry(name).or_default() += amount;
        }
    }

    /// Sets each amount to the maximum of itself and that of `other`.
    pub fn merge_max(&mut self, other: &Self) {
        for (name, other_amount) in &other.0 {
            let amount = self.0.entry(name).or_default();
            *amount = (*amount).max(*other_amount);
        }
    }

    /// Adds the amounts of `defaults` whose names are absent.
    pub fn apply_defaults(&mut self, defaults: &Self) {
        for (name, amount) in &defaults.0 {
            self.0.entry(name).or_insert(*amount);
        }
    }

    /// Omits the resources that a job cannot request, such as `pods` and huge pages.
    pub fn to_resources(&self, rounding: Rounding) -> Resources {
        let mut resources = Resources::ZERO;
        for (&name, &thousandths) in &self.0 {
            let convert_to = |unit: i128| {
                let amount = match rounding {
                    Rounding::Up => (thousandths + unit - 1) / unit,
                    Rounding::Down => thousandths / unit,
                };
                amount.min(MAX_AMOUNT) as i64
            };

            match name {
                CPU => resources.millicores = convert_to(1),
                MEMORY => resources.memory_mb = convert_to(THOUSANDTHS_PER_MEBIBYTE),
                EPHEMERAL_STORAGE => resources.disk_mb = convert_to(THOUSANDTHS_PER_MEBIBYTE),
                _ => {
                    if let Some(custom_name) = to_custom_name(name) {
                        resources.set_custom(custom_name, convert_to(THOUSANDTHS_PER_UNIT));
                    }
                }
            }
        }
        resources
    }
}

/// Returns the gateway's name for the extended resource `name`, or `None` for any other resource.
fn to_custom_name(name: &str) -> Option<&str> {
    match name {
        KUBERNETES_GPU => Some(GPU),
        // No pod of the gateway requests a resource of this name, so it is not GPU capacity.
        GPU => None,
        _ => (name.contains('/') && !name.contains("kubernetes.io/")).then_some(name),
    }
}

/// Returns the requests of a container that has `resources`, without the amounts that are zero.
pub fn to_quantities(resources: &Resources) -> BTreeMap<String, Quantity> {
    let standard_amounts = [
        (CPU, resources.millicores, "m"),
        (MEMORY, resources.memory_mb, "Mi"),
        (EPHEMERAL_STORAGE, resources.disk_mb, "Mi"),
    ];
    let custom_amounts = resources.custom.iter().map(|(name, amount)| {
        let name = if name == GPU {
            KUBERNETES_GPU
        } else {
            name.as_str()
        };
        (name, *amount, "")
    });

    standard_amounts
        .into_iter()
        .chain(custom_amounts)
        .filter(|(_, amount, _)| *amount != 0)
        .map(|(name, amount, suffix)| (name.to_owned(), Quantity(format!("{amount}{suffix}"))))
        .collect()
}
