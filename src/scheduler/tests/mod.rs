//! Tests of the pure scheduler. Most are scenarios in the small language that `scenario` defines.

mod applications;
mod backlogs;
mod capacity_changes;
mod explanations;
mod fixture;
mod labels;
mod limits;
mod ordering;
mod pod_sizes;
mod preemption;
mod queue_properties;
mod reservations;
mod scenario;
mod shares;
mod timeouts;
mod yarn_grants;
