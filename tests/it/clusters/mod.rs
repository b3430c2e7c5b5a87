//! The cluster drivers, tested against fake clusters.

pub mod kubernetes;
mod mantis;
pub mod yarn;
