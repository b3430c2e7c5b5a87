//! The client end of a connection.

use std::{net::SocketAddr, sync::Arc};

use crate::{api::auth::ClientCertificate, gateway::operations::CallerUsage};

/// Each call holds a reference until its response has been written to the socket.
pub struct Peer {
    pub address: SocketAddr,
    pub certificate: Option<ClientCertificate>,
    /// The denial message, if the client's operating-system user may call only the public routes.
    pub local_user_denial: Option<String>,
    /// The usage that this connection's calls count against if authentication is disabled.
    pub usage: Arc<CallerUsage>,
}
