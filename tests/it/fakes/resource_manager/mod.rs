//! A fake YARN cluster. Tests can select its Hadoop release and scheduler, and inject failures.
//!
//! Entry point: [`FakeResourceManager`].

mod application;
mod flavor;
mod nodes;
mod proxy;
mod rest_api;
mod rpc_api;
mod rpc_server;
mod scheduler_port;
mod server;
mod state;
mod submission;

pub use flavor::{Release, Scheduler};
pub use proxy::KNOX_PATH;
pub use scheduler_port::FakeScheduler;
pub use server::FakeResourceManager;
pub use state::{HaState, InjectedFault, YarnState};
