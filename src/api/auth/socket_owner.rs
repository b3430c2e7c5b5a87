//! Finds the operating-system user who owns the client's end of a local TCP connection, with Linux's `sock_diag(7)`.
//!
//! The query is one hash table lookup in the kernel, regardless of the number of connections, and needs no
//! privilege.

use std::{
    io,
    net::{IpAddr, SocketAddr},
};

use bytes::BufMut;
use netlink_sys::Socket;
use nix::{libc, unistd::Uid};
use tokio::net::TcpStream;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
/// The size of `nlmsghdr` and `inet_diag_req_v2`.
const REQUEST_BYTES: u32 = 72;
/// The kernel truncates a longer response, which then loses only optional attributes.
const RESPONSE_BUFFER_BYTES: usize = 1024;

// Offsets in a response: `nlmsghdr`, followed by `nlmsgerr` or `inet_diag_msg`.
const MESSAGE_TYPE_OFFSET: usize = 4;
const ERROR_CODE_OFFSET: usize = 16;
const STATE_OFFSET: usize = 17;
const UID_OFFSET: usize = 80;
const INODE_OFFSET: usize = 84;

const TCP_ESTABLISHED: u8 = 1;
const TCP_FIN_WAIT1: u8 = 4;
const TCP_FIN_WAIT2: u8 = 5;

/// Returns the owner of the peer socket of `stream`. Fails unless a local process has that socket open.
pub fn find_peer_uid(stream: &TcpStream) -> io::Result<Uid> {
    let uid = find_socket_uid(stream.peer_addr()?, stream.local_addr()?)?;
    // After a reset, another user's connection can have the same addresses. `peer_addr` fails after a reset.
    stream.peer_addr()?;
    Ok(uid)
}

fn find_socket_uid(source: SocketAddr, destination: SocketAddr) -> io::Result<Uid> {
    let socket = Socket::new(libc::NETLINK_SOCK_DIAG)?;
    // Only the kernel can send to a socket that is connected to it.
    socket.connect(&netlink_sys::SocketAddr::new(0, 0))?;
    socket.send(&encode_request(source, destination), 0)?;

    // The kernel queues the response before `send` returns.
    let mut buffer = [0; RESPONSE_BUFFER_BYTES];
    let byte_count = socket.recv(&mut buffer, libc::MSG_DONTWAIT)?;
    decode_response(&buffer[..byte_count])
}

fn encode_request(source: SocketAddr, destination: SocketAddr) -> Vec<u8> {
    // The kernel indexes a socket with IPv4-mapped addresses as an IPv4 socket.
    let addresses = [source.ip().to_canonical(), destination.ip().to_canonical()];
    let family = if addresses[0].is_ipv4() {
        libc::AF_INET
    } else {
        libc::AF_INET6
    };

    let mut request = Vec::new();
    request.put_u32_ne(REQUEST_BYTES);
    request.put_u16_ne(SOCK_DIAG_BY_FAMILY);
    request.put_u16_ne(libc::NLM_F_REQUEST as u16);
    request.put_bytes(0, 8); // nlmsg_seq, nlmsg_pid
    request.put_u8(family as u8);
    request.put_u8(libc::IPPROTO_TCP as u8);
    request.put_bytes(0, 2); // idiag_ext, pad
    request.put_u32_ne(u32::MAX); // idiag_states: all
    request.put_u16(source.port());
    request.put_u16(destination.port());
    for address in addresses {
        match address {
            IpAddr::V4(address) => {
                request.put_slice(&address.octets());
                request.put_bytes(0, 12);
            }
            IpAddr::V6(address) => request.put_slice(&address.octets()),
        }
    }
    request.put_u32_ne(0); // idiag_if: any
    request.put_bytes(0xff, 8); // idiag_cookie: INET_DIAG_NOCOOKIE
    request
}

fn decode_response(response: &[u8]) -> io::Result<Uid> {
    if u16::from_ne_bytes(read_field(response, MESSAGE_TYPE_OFFSET)?) != SOCK_DIAG_BY_FAMILY {
        let error_code = i32::from_ne_bytes(read_field(response, ERROR_CODE_OFFSET)?);
        return Err(io::Error::from_raw_os_error(error_code.saturating_neg()));
    }

    // Without a matching connection, the kernel returns a listener on the source port, which can be another user's.
    let [state] = read_field(response, STATE_OFFSET)?;
    let is_connected = matches!(state, TCP_ESTABLISHED | TCP_FIN_WAIT1 | TCP_FIN_WAIT2);
    // A socket that its process has closed has inode 0, and can report uid 0 regardless of its owner.
    let is_open = u32::from_ne_bytes(read_field(response, INODE_OFFSET)?) != 0;
    if !(is_connected && is_open) {
        return Err(io::Error::other("the client's socket is closed"));
    }

    let uid = u32::from_ne_bytes(read_field(response, UID_OFFSET)?);
    Ok(Uid::from_raw(uid))
}

fn read_field<const N: usize>(response: &[u8], offset: usize) -> io::Result<[u8; N]> {
    let field = response.get(offset..).and_then(<[u8]>::first_chunk);
    field
        .copied()
        .ok_or_else(|| io::Error::other("the sock_diag response is truncated"))
}

#[cfg(test)]
mod tests {
    use tokio::{io::AsyncWriteExt, net::TcpListener};

    use super::*;

    /// Returns the client's and the server's end of a connection to `host`.
    async fn connect_to(listener: &TcpListener, host: &str) -> (TcpStream, TcpStream) {
        let port = listener.local_addr().unwrap().port();
        let client = TcpStream::connect((host, port)).await.unwrap();
        (client, listener.accept().await.unwrap().0)
    }

    #[tokio::test]
    async fn find_peer_uid_returns_owner_for_plain_and_ipv4_mapped_addresses() {
        for (listen_host, connect_host) in [
            ("127.0.0.1", "127.0.0.1"),
            ("127.0.0.1", "::ffff:127.0.0.1"),
            ("::ffff:127.0.0.1", "127.0.0.1"),
        ] {
            let listener = TcpListener::bind((listen_host, 0)).await.unwrap();
            let (_client, server) = connect_to(&listener, connect_host).await;
            assert_eq!(
                find_peer_uid(&server).unwrap(),
                Uid::effective(),
                "{connect_host}"
            );
        }
    }

    #[tokio::test]
    async fn half_closed_socket_has_an_owner_and_closed_socket_has_none() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (mut client, server) = connect_to(&listener, "127.0.0.1").await;

        client.shutdown().await.unwrap();
        assert_eq!(find_peer_uid(&server).unwrap(), Uid::effective());

        drop(client);
        assert_eq!(
            find_peer_uid(&server).unwrap_err().to_string(),
            "the client's socket is closed"
        );
    }

    #[tokio::test]
    async fn listener_on_the_source_port_is_not_the_peer() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        assert!(find_socket_uid(address, address).is_err());
    }
}
