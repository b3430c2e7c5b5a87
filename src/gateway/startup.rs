//! Creates a [`Gateway`] and its [`Writer`], connected by the command channel.

use std::sync::{Arc, mpsc};

use rand::rngs::StdRng;

use super::{config::GatewayConfig, handle::Gateway, writer::Writer};

/// The gateway is inactive until the caller runs the writer. For `rng`, see [`crate::scheduler::Scheduler::new`].
pub fn create_gateway(config: GatewayConfig, rng: StdRng) -> (Arc<Gateway>, Writer) {
    let (command_sender, command_receiver) = mpsc::channel();
    let gateway = Arc::new(Gateway::new(config, command_sender));
    let writer = Writer::new(gateway.clone(), command_receiver, rng);
    (gateway, writer)
}
