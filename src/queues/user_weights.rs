//! The weights of users in a queue. A queue shares its ancestors' tables, so a large table on root is stored once.

use std::{iter, sync::Arc};

use foldhash::HashMap;

use super::{
    diagnostics::Diagnostics,
    properties::{PropertyView, USER_SETTINGS_PREFIX, parse_float_property},
    property::Property,
};

/// Bounds the errors for one leaf, because many users and many leaves can share an invalid weight.
const MAX_REPORTED_WEIGHTS: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct UserWeights(Option<Arc<WeightTable>>);

#[derive(Debug)]
struct WeightTable {
    by_user: HashMap<String, f32>,
    /// Sorted by ascending weight, so that validation reads only a prefix and a suffix.
    entries: Vec<WeightEntry>,
    inherited: UserWeights,
}

#[derive(Debug)]
struct WeightEntry {
    weight: f32,
    user: String,
    property: Property,
}

impl UserWeights {
    /// Returns these weights, overridden by those in a queue's `properties`.
    pub fn with_overrides(&self, properties: &PropertyView, diagnostics: &mut Diagnostics) -> Self {
        let mut by_user = HashMap::default();
        let mut entries = Vec::new();
        for (name, property) in properties.select_prefix(USER_SETTINGS_PREFIX).iter() {
            if let Some(user) = name.strip_suffix(".weight")
                && !by_user.contains_key(user)
                && let Some(weight) = parse_float_property(property, diagnostics)
            {
                by_user.insert(user.to_owned(), weight);
                entries.push(WeightEntry {
                    weight,
                    user: user.to_owned(),
                    property: property.clone(),
                });
            }
        }
        if entries.is_empty() {
            return self.clone();
        }

        entries.sort_by(|left, right| left.weight.total_cmp(&right.weight));
        Self(Some(Arc::new(WeightTable {
            by_user,
            entries,
            inherited: self.clone(),
        })))
    }

    pub fn get_weight(&self, user: &str) -> f32 {
        self.iter_tables()
            .find_map(|table| table.by_user.get(user).copied())
            .unwrap_or(1.0)
    }

    /// Whether both point to the same table, or both to none.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// Reports the weights that are out of range for a leaf with this `minimum-user-limit-percent`.
    pub fn validate_range(
        &self,
        leaf_path: &str,
        user_limit_percent: f32,
        diagnostics: &mut Diagnostics,
    ) {
        let max_weight = 100.0 / user_limit_percent.min(100.0);
        let out_of_range = self.iter_tables().flat_map(|table| {
            let too_low = table.entries.iter().take_while(|entry| entry.weight < 0.0);
            let too_high = table
                .entries
                .iter()
                .rev()
                .take_while(|entry| entry.weight > max_weight);
            too_low.chain(too_high)
        });
        let effective = out_of_range.filter(|entry| self.get_weight(&entry.user) == entry.weight);

        for entry in effective.take(MAX_REPORTED_WEIGHTS) {
            let message = format!(
                "a user weight in {leaf_path} must be from 0 to {max_weight} (100 / minimum-user-limit-percent)"
            );
            diagnostics.add_error(&entry.property, "BAD_USER_WEIGHT", message);
        }
    }

    /// Iterates over the users whose weight this queue configures, as opposed to inheriting it from `parent`.
    pub fn iter_overridden_users(&self, parent: Option<&Self>) -> impl Iterator<Item = &str> {
        let is_inherited = parent.is_some_and(|parent| self.ptr_eq(parent));
        let table = if is_inherited { None } else { self.0.as_ref() };

        table
            .into_iter()
            .flat_map(|table| table.by_user.keys().map(String::as_str))
    }

    fn iter_tables(&self) -> impl Iterator<Item = &WeightTable> {
        iter::successors(self.0.as_deref(), |table| table.inherited.0.as_deref())
    }
}
