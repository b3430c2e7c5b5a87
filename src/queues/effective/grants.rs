//! Divides an amount of one resource among siblings in their order, one class at a time.
//! Entry point: [`grant_requests`].

use super::arithmetic::find_partition_point;
use crate::queues::{children::SiblingClass, queue::QueueId};

/// The policy for a request that exceeds the remaining amount.
#[derive(Clone, Copy, PartialEq)]
pub enum Shortage {
    GrantRemainder,
    GrantZero,
}

/// The first `member_count` members of `class` each request `amount`, which is an integer.
pub struct ClassRequest<'a> {
    pub class_index: usize,
    pub class: &'a SiblingClass,
    pub member_count: usize,
    pub amount: f64,
}

impl ClassRequest<'_> {
    fn count_members_before(&self, id: QueueId) -> usize {
        self.class.count_members_before(id).min(self.member_count)
    }
}

/// The first `full_count` members of a class receive `amount`, the next receives `remainder`, and the others zero.
#[derive(Clone, Copy, Debug, Default)]
pub struct ClassGrant {
    amount: f64,
    full_count: usize,
    remainder: f64,
}

impl ClassGrant {
    pub fn get_amount(&self, member_index: usize) -> f64 {
        if member_index < self.full_count {
            self.amount
        } else if member_index == self.full_count {
            self.remainder
        } else {
            0.0
        }
    }

    /// Returns the number of members that receive more than zero.
    pub fn count_recipients(&self) -> usize {
        self.full_count + usize::from(self.remainder > 0.0)
    }
}

/// Sets the element of `grants` for each request, and returns the amount that remains.
pub fn grant_requests(
    requests: &[ClassRequest],
    mut remaining: f64,
    shortage: Shortage,
    grants: &mut [ClassGrant],
) -> f64 {
    for batch in requests.chunk_by(|left, _| left.class.is_interleaved) {
        let cutoff_id = find_cutoff_id(batch, remaining);

        let mut partial_class_index = None;
        for request in batch.iter().filter(|request| request.amount > 0.0) {
            let full_count = request.count_members_before(cutoff_id);
            grants[request.class_index] = ClassGrant {
                amount: request.amount,
                full_count,
                remainder: 0.0,
            };
            remaining -= request.amount * full_count as f64;

            if request.class.member_ids.get(full_count) == Some(&cutoff_id) {
                partial_class_index = Some(request.class_index);
            }
        }

        if let Some(class_index) = partial_class_index
            && shortage == Shortage::GrantRemainder
        {
            grants[class_index].remainder = std::mem::take(&mut remaining);
        }
    }
    remaining
}

/// Returns the id of the first member whose request exceeds `available` minus the earlier members' requests, or
/// `QueueId::MAX` if every request fits.
fn find_cutoff_id(batch: &[ClassRequest], available: f64) -> QueueId {
    let sum_requests = |count_members: &dyn Fn(&ClassRequest) -> usize| -> f64 {
        let amounts = batch
            .iter()
            .map(|request| request.amount * count_members(request) as f64);
        amounts.sum()
    };
    if sum_requests(&|request| request.member_count) <= available {
        return QueueId::MAX;
    }

    if let [request] = batch {
        let full_count = (available / request.amount) as usize;
        let cutoff_id = request.class.member_ids.get(full_count);
        return cutoff_id.copied().unwrap_or(QueueId::MAX);
    }

    let last_ids = batch
        .iter()
        .filter_map(|request| request.class.member_ids.last());
    let last_id = last_ids.max().copied().unwrap_or(0);
    find_partition_point(last_id, |id| {
        sum_requests(&|request| request.count_members_before(id + 1)) <= available
    })
}
