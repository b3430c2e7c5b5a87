//! Tests of the parsers of Hadoop RPC and of the `auth_to_local` rules.

mod auth_to_local;
mod frames;
mod protection;
