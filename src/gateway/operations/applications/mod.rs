//! Presents the gateway's jobs and the applications of all YARN clusters as one ResourceManager would.
//! Entry points: [`get_application`] and [`list_applications`].
//!
//! A cluster is called as the caller, so it applies its own ACLs and issues its own tokens, and no response is cached.
//! The gateway's record replaces the cluster's report on a job that is pending, or whose cluster does not respond.

mod access;
mod details;
mod error;
mod filter;
mod forwarding;
mod job_report;
mod list;
mod lookup;
mod updates;

pub use access::list_queue_acls;
pub use details::{ApplicationDetails, read_application_details};
pub use error::{ApplicationError, ApplicationResult};
pub use forwarding::query_clusters;
pub use list::list_applications;
pub use lookup::{Application, get_application};
pub use updates::{
    ApplicationUpdate, cancel_application_job, forward_application_update, set_job_priority,
};
