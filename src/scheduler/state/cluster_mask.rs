//! Clusters by their position, and sets of them.

use std::ops::{BitAnd, BitOrAssign, SubAssign};

use crate::scheduler::config::MAX_CLUSTERS;

const WORD_BITS: usize = u64::BITS as usize;
const WORD_COUNT: usize = MAX_CLUSTERS.div_ceil(WORD_BITS);

/// A cluster's position in the `ClusterSet`. It is valid until a cluster is added or removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ClusterIndex(pub usize);

/// A set of cluster indexes. It has `MAX_CLUSTERS` bits, rounded up to a whole word.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ClusterMask([u64; WORD_COUNT]);

impl ClusterMask {
    pub const EMPTY: Self = Self([0; WORD_COUNT]);
    /// Includes indexes that no cluster has, so intersect it with another set before iterating.
    pub const ALL: Self = Self([u64::MAX; WORD_COUNT]);

    pub fn from_index(index: ClusterIndex) -> Self {
        Self::from_iter([index])
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().fold(0, |union, word| union | word) == 0
    }

    pub fn contains(&self, index: ClusterIndex) -> bool {
        !(*self & Self::from_index(index)).is_empty()
    }

    pub fn insert(&mut self, index: ClusterIndex) {
        if let Some(word) = self.0.get_mut(index.0 / WORD_BITS) {
            *word |= 1 << (index.0 % WORD_BITS);
        }
    }

    pub fn remove(&mut self, index: ClusterIndex) {
        *self -= Self::from_index(index);
    }

    /// In ascending order.
    pub fn iter(mut self) -> impl Iterator<Item = ClusterIndex> {
        let mut word_index = 0;
        std::iter::from_fn(move || {
            while *self.0.get(word_index)? == 0 {
                word_index += 1;
            }
            let bit_index = self.0[word_index].trailing_zeros() as usize;
            self.0[word_index] &= !(1 << bit_index);
            Some(ClusterIndex(word_index * WORD_BITS + bit_index))
        })
    }
}

impl FromIterator<ClusterIndex> for ClusterMask {
    fn from_iter<I: IntoIterator<Item = ClusterIndex>>(indexes: I) -> Self {
        let mut mask = Self::EMPTY;
        for index in indexes {
            mask.insert(index);
        }
        mask
    }
}

impl BitAnd for ClusterMask {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|index| self.0[index] & other.0[index]))
    }
}

impl BitOrAssign for ClusterMask {
    fn bitor_assign(&mut self, other: Self) {
        self.0 = std::array::from_fn(|index| self.0[index] | other.0[index]);
    }
}

impl SubAssign for ClusterMask {
    fn sub_assign(&mut self, other: Self) {
        self.0 = std::array::from_fn(|index| self.0[index] & !other.0[index]);
    }
}
