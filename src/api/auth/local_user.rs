//! Decides which operating-system users a gateway without authentication serves: on Linux, its own user and root.

use tokio::net::TcpStream;

/// Returns the denial message unless the client of `stream` is this process's user or root.
#[cfg(target_os = "linux")]
pub fn check_local_user(stream: &TcpStream) -> Result<(), String> {
    use nix::unistd::Uid;

    let server_uid = Uid::effective();
    let cause = match super::socket_owner::find_peer_uid(stream) {
        Ok(uid) if uid == server_uid || uid.is_root() => return Ok(()),
        Ok(uid) => format!("the client has uid {uid}"),
        Err(error) => format!("the sock_diag query for the client's uid failed ({error})"),
    };

    Err(format!(
        "without authentication the gateway serves only its own operating-system user (uid {server_uid}) and root, and \
         {cause}: set up authentication, or set auth.allow_other_local_users = true to grant every local user every role"
    ))
}

/// Accepts every client: the query for a socket's owner is specific to Linux.
#[cfg(not(target_os = "linux"))]
pub fn check_local_user(_stream: &TcpStream) -> Result<(), String> {
    Ok(())
}
