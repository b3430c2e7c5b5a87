//! A limit on concurrent use that needs no quota per caller.
//!
//! A caller's usage of a [`ConcurrencyLimit`] may not exceed the unused capacity. One caller can therefore use at
//! most a half, two a third each, and capacity remains for a new caller.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use super::caller_usage::{CallerUsage, LimitKind};
use crate::error::{Error, Result};

const RETRY_DELAY: Duration = Duration::from_millis(200);

pub struct ConcurrencyLimit {
    kind: LimitKind,
    capacity: usize,
    used: AtomicUsize,
}

impl ConcurrencyLimit {
    pub(super) fn new(kind: LimitKind, capacity: usize) -> Arc<Self> {
        Arc::new(Self {
            kind,
            capacity,
            used: AtomicUsize::new(0),
        })
    }

    pub fn name(&self) -> &'static str {
        self.kind.name()
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    pub(super) fn acquire_permit(
        self: &Arc<Self>,
        usage: Arc<CallerUsage>,
        amount: usize,
    ) -> Result<Permit> {
        let mut permit = Permit {
            limit: self.clone(),
            usage,
            amount: 0,
        };
        permit.try_grow(amount)?;
        Ok(permit)
    }

    /// Counts an amount that is already in use. This cannot fail, but may cause later requests to.
    pub(super) fn force_acquire_permit(
        self: &Arc<Self>,
        usage: Arc<CallerUsage>,
        amount: usize,
    ) -> Permit {
        usage.get_counter(self.kind).fetch_add(amount, Relaxed);
        self.used.fetch_add(amount, Relaxed);
        Permit {
            limit: self.clone(),
            usage,
            amount,
        }
    }

    /// Fails if the caller holds more than its share.
    pub(super) fn check_usage(&self, usage: &CallerUsage) -> Result<()> {
        self.check_share(usage.get_counter(self.kind).load(Relaxed), self.used())
    }

    fn check_share(&self, caller_used_before: usize, total_used_after: usize) -> Result<()> {
        if caller_used_before + total_used_after <= self.capacity {
            return Ok(());
        }

        let name = self.name();
        Err(Error::Exhausted {
            reason: "OVERLOADED",
            subject: name.into(),
            message: format!(
                "the gateway is overloaded: this caller is using its share of the limit of {} {name}",
                self.capacity
            ),
            retry_after: RETRY_DELAY,
        })
    }
}

/// An amount of a [`ConcurrencyLimit`], which is released on drop.
pub struct Permit {
    limit: Arc<ConcurrencyLimit>,
    usage: Arc<CallerUsage>,
    amount: usize,
}

impl Permit {
    pub fn usage(&self) -> &Arc<CallerUsage> {
        &self.usage
    }

    /// Adds `amount`. It is counted even after an error, so the permit must then be dropped.
    pub fn try_grow(&mut self, amount: usize) -> Result<()> {
        self.amount += amount;
        let caller_used_before = self
            .usage
            .get_counter(self.limit.kind)
            .fetch_add(amount, Relaxed);
        let total_used_before = self.limit.used.fetch_add(amount, Relaxed);

        self.limit
            .check_share(caller_used_before, total_used_before + amount)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.usage
            .get_counter(self.limit.kind)
            .fetch_sub(self.amount, Relaxed);
        self.limit.used.fetch_sub(self.amount, Relaxed);
    }
}
