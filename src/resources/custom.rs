//! [`CustomAmounts`]: the amounts of the custom resources of a [`super::Resources`].

use std::{
    collections::BTreeMap,
    fmt,
    hash::{Hash, Hasher},
    ops::{Deref, DerefMut},
};

type AmountMap = BTreeMap<String, i64>;

/// A map by resource name. It is nearly always empty, and is then a null pointer, which is several times faster to
/// copy and to drop than an empty map.
#[derive(Clone, Default)]
pub struct CustomAmounts(Option<Box<AmountMap>>);

impl CustomAmounts {
    pub const EMPTY: Self = Self(None);

    pub fn is_empty(&self) -> bool {
        self.0.as_ref().is_none_or(|amounts| amounts.is_empty())
    }

    pub fn clear(&mut self) {
        self.0 = None;
    }

    pub fn to_map(&self) -> AmountMap {
        self.0.as_deref().cloned().unwrap_or_default()
    }
}

impl From<AmountMap> for CustomAmounts {
    fn from(amounts: AmountMap) -> Self {
        Self((!amounts.is_empty()).then(|| Box::new(amounts)))
    }
}

impl Deref for CustomAmounts {
    type Target = AmountMap;

    fn deref(&self) -> &AmountMap {
        static EMPTY_MAP: AmountMap = BTreeMap::new();
        self.0.as_deref().unwrap_or(&EMPTY_MAP)
    }
}

impl DerefMut for CustomAmounts {
    fn deref_mut(&mut self) -> &mut AmountMap {
        self.0.get_or_insert_default()
    }
}

impl PartialEq for CustomAmounts {
    fn eq(&self, other: &Self) -> bool {
        (self.is_empty() && other.is_empty()) || **self == **other
    }
}

impl Eq for CustomAmounts {}

impl Hash for CustomAmounts {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        AmountMap::hash(self, hasher);
    }
}

impl fmt::Debug for CustomAmounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        AmountMap::fmt(self, formatter)
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{BuildHasher, RandomState};

    use super::*;

    #[test]
    fn emptied_map_equals_the_empty_value() {
        let mut amounts = CustomAmounts::EMPTY;
        amounts.insert("gpu".into(), 1);
        assert_ne!(amounts, CustomAmounts::EMPTY);
        assert_eq!(amounts.to_map(), [("gpu".to_owned(), 1)].into());

        amounts.remove("gpu");
        let hasher = RandomState::new();
        assert!(amounts.is_empty());
        assert_eq!(amounts, CustomAmounts::EMPTY);
        assert_eq!(
            hasher.hash_one(amounts),
            hasher.hash_one(CustomAmounts::EMPTY)
        );
    }
}
