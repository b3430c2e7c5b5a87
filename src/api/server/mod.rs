//! Accepts connections and routes their HTTP requests. Entry point: [`Server::serve`].
//!
//! Each core has a worker thread with a single-threaded runtime and its own connections. A
//! connection's responses are then written together, which is much cheaper than moving each call
//! between threads.

mod backend;
mod coalescing;
mod connection;
mod file_limit;
mod health;
mod listener;
pub(super) mod peer;
mod router;
mod settings;
pub(super) mod state;
mod static_files;
mod worker;

pub use backend::Backend;
pub use listener::Server;
pub use settings::{LimitSettings, ServerSettings};
