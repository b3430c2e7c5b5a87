//! The part of a ResourceManager's REST API with which Airflow tracks and kills an application.
//!
//! `routes` reads an application, as a method that the middleware wraps. `requests` passes each request through
//! that middleware, and a kill also as a call of `CancelJob`, which a follower forwards to the leader.

mod requests;
mod routes;

pub use requests::serve_request;
pub use routes::add_application_routes;

/// An application id follows it, and then optionally `/state`.
pub const PATH_PREFIX: &str = "/ws/v1/cluster/apps/";
