//! The keys of the pending index. Each is an index into a slab, and is reused. It has 32 bits, because a million
//! pending jobs store several million of them.

macro_rules! define_id {
    ($(#[$attribute:meta])* $name:ident) => {
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(u32);

        impl $name {
            pub fn from_index(index: usize) -> Self {
                Self(u32::try_from(index).expect("the number of pending jobs is limited"))
            }

            pub fn to_index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

define_id!(
    /// One queue in the tree of one partition.
    NodeId
);
define_id!(GroupId);
define_id!(SubqueueId);
