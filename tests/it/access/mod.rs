//! Authentication, authorization and the audit log.

mod audit;
mod authorization;
mod calls;
mod certificates;
pub mod credentials;
mod credentials_command;
mod fixture;
mod jwt;
mod permissions;
mod request_user_names;
mod tokens;
mod user_mapping;
