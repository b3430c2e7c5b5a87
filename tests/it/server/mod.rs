//! The server of the real binary. The tests with a stub backend are in `src/api/tests`.

#[allow(dead_code, reason = "the unit tests use the other items")]
#[path = "../../../src/api/tests/client.rs"]
pub mod client;
mod control_characters;
mod end_to_end;
mod health;
mod otel_environment;

use schedgate::pb;
