//! Issues the application ids of Hadoop clients, and verifies them, without storing any.
//!
//! An id's timestamp is the time of its issue. Its sequence number has these bits, from the highest:
//!
//! | Bits | Content | Purpose |
//! |---|---|---|
//! | 3 | `001` | A ResourceManager counts from 1, and the YARN driver uses the numbers from 2^30 |
//! | 7 | The leader's epoch | Ids of two leaders differ, regardless of their clocks |
//! | 6 | A counter | Ids of one millisecond differ |
//! | 16 | A MAC of the other parts and the user | An id is not valid for another user or another store |

use std::sync::atomic::{AtomicI64, Ordering};

use ring::hmac;

use crate::hadoop::ApplicationId;

const RANGE_START: i32 = 1 << (EPOCH_BITS + COUNTER_BITS + MAC_BITS);
const EPOCH_BITS: u32 = 7;
const COUNTER_BITS: u32 = 6;
const MAC_BITS: u32 = 16;
/// Separates these MACs from the other uses of the store's secret.
const MAC_DOMAIN: &[u8] = b"application id\0";

/// The user to whom an id is issued, and the store's secret.
#[derive(Clone, Copy)]
pub struct IdOwner<'a> {
    pub user: &'a str,
    pub secret: &'a str,
}

impl IdOwner<'_> {
    /// Whether `id` was issued to this user.
    pub fn owns_id(self, id: ApplicationId) -> bool {
        (RANGE_START..2 * RANGE_START).contains(&id.sequence_number) && self.sign_id(id) == id
    }

    /// Returns `id` with the MAC of its other bits.
    fn sign_id(self, id: ApplicationId) -> ApplicationId {
        let unsigned_number = id.sequence_number >> MAC_BITS << MAC_BITS;
        let key = hmac::Key::new(hmac::HMAC_SHA256, self.secret.as_bytes());
        let mut context = hmac::Context::with_key(&key);
        context.update(MAC_DOMAIN);
        context.update(&id.cluster_timestamp.to_be_bytes());
        context.update(&unsigned_number.to_be_bytes());
        context.update(self.user.as_bytes());

        let tag = context.sign();
        let mac = u16::from_be_bytes([tag.as_ref()[0], tag.as_ref()[1]]);
        ApplicationId {
            sequence_number: unsigned_number | i32::from(mac),
            ..id
        }
    }
}

#[derive(Default)]
pub struct ApplicationIdIssuer {
    /// The timestamp and the counter of the last id. It never decreases, even if the clock does.
    last_position: AtomicI64,
}

impl ApplicationIdIssuer {
    pub fn issue_id(&self, owner: IdOwner, epoch: i64, unix_time_ms: i64) -> ApplicationId {
        self.last_position
            .fetch_max(unix_time_ms << COUNTER_BITS, Ordering::Relaxed);
        let position = self.last_position.fetch_add(1, Ordering::Relaxed);

        let epoch_bits = epoch.rem_euclid(1 << EPOCH_BITS) as i32;
        let counter = position.rem_euclid(1 << COUNTER_BITS) as i32;
        owner.sign_id(ApplicationId {
            cluster_timestamp: position >> COUNTER_BITS,
            sequence_number: RANGE_START | (epoch_bits << COUNTER_BITS | counter) << MAC_BITS,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const ALICE: IdOwner = IdOwner {
        user: "alice",
        secret: "secret",
    };
    const START_TIME_MS: i64 = 1_800_000_000_000;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn ids_are_unique_across_terms_regardless_of_clock_offsets(
            clock_offsets_by_term in prop::collection::vec(prop::collection::vec(0..3_i64, 0..200), 1..4),
        ) {
            let mut ids = BTreeSet::new();
            for (epoch, clock_offsets) in clock_offsets_by_term.iter().enumerate() {
                let issuer = ApplicationIdIssuer::default();
                for offset_ms in clock_offsets {
                    let id = issuer.issue_id(ALICE, epoch as i64 + 126, START_TIME_MS + offset_ms);

                    prop_assert!(ids.insert(id), "{} was issued twice", id);
                    prop_assert!((1 << 29..1 << 30).contains(&id.sequence_number), "{}", id);
                    prop_assert!(ALICE.owns_id(id), "{}", id);
                }
            }
        }
    }

    #[test]
    fn id_is_valid_only_unchanged_for_its_user_and_store() {
        let id = ApplicationIdIssuer::default().issue_id(ALICE, 1, START_TIME_MS);
        let other_time = ApplicationId {
            cluster_timestamp: START_TIME_MS + 1,
            ..id
        };

        assert!(ALICE.owns_id(id));
        assert!(!ALICE.owns_id(other_time));
        assert!(
            !IdOwner {
                user: "bob",
                ..ALICE
            }
            .owns_id(id)
        );
        assert!(
            !IdOwner {
                secret: "other",
                ..ALICE
            }
            .owns_id(id)
        );
    }

    #[test]
    fn id_in_the_range_of_a_cluster_or_the_driver_is_never_valid() {
        for sequence_number in [-1, 1, RANGE_START - 1, 1 << 30, i32::MAX] {
            let id = ALICE.sign_id(ApplicationId {
                cluster_timestamp: START_TIME_MS,
                sequence_number,
            });
            assert!(!ALICE.owns_id(id), "{id}");
        }
    }
}
