//! The largest users of the resource in which a pending job has a shortfall.

use std::fmt::{self, Display, Formatter};

use super::amounts::format_amount;

/// The largest users of one resource, largest first. Never empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Holders {
    pub resource: String,
    pub largest: Vec<Holder>,
}

/// One user's usage in one queue.
#[derive(Clone, Debug, PartialEq)]
pub struct Holder {
    /// Empty if the cluster does not report it.
    pub user: String,
    /// Empty if the cluster does not report it.
    pub queue: String,
    pub amount: i64,
    /// The work bypassed the gateway.
    pub is_external: bool,
}

/// Such as `bob in root.etl (4 GiB), external work (2 GiB)`.
impl Display for Holders {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        for (index, holder) in self.largest.iter().enumerate() {
            if index > 0 {
                formatter.write_str(", ")?;
            }
            match (holder.is_external, holder.user.as_str()) {
                (true, "") => formatter.write_str("external work")?,
                (true, user) => write!(formatter, "external work of {user}")?,
                (false, user) => formatter.write_str(user)?,
            }
            if !holder.queue.is_empty() {
                write!(formatter, " in {}", holder.queue)?;
            }
            write!(
                formatter,
                " ({})",
                format_amount(&self.resource, holder.amount)
            )?;
        }
        Ok(())
    }
}
