//! A handler of Hadoop RPC calls whose methods exercise the transport.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::{
    hadoop_client::{HADOOP_RPC_SETTINGS, HadoopClient},
    stub_server::{StubServer, wait_until},
};
use crate::{
    api::hadoop_rpc::{CallHandler, RpcCall, RpcException, RpcResult},
    gateway::operations::Operation,
    hadoop::pb::{self, rpc_response_header::Status},
};

#[derive(Default)]
pub struct StubHandler {
    started_block_count: AtomicUsize,
    unblock: CancellationToken,
}

impl StubHandler {
    pub fn get_started_block_count(&self) -> usize {
        self.started_block_count.load(Relaxed)
    }

    /// Waits until `expected_count` calls of the method `block` have started.
    pub async fn wait_for_blocked_calls(&self, expected_count: usize) {
        let has_count = async || self.get_started_block_count() >= expected_count;
        wait_until("the blocked calls", has_count).await;
    }

    pub fn unblock_calls(&self) {
        self.unblock.cancel();
    }
}

#[async_trait::async_trait]
impl CallHandler for StubHandler {
    async fn handle_call(&self, call: &RpcCall) -> RpcResult<Bytes> {
        match call.method() {
            "echo" => Ok(call.request().clone()),
            "getUser" => {
                let caller = call.caller();
                Ok(format!("{} unverified={}", caller.name(), caller.is_unverified()).into())
            }
            "getMegabyte" => Ok(vec![0; 1 << 20].into()),
            "block" => {
                self.started_block_count.fetch_add(1, Relaxed);
                self.unblock.cancelled().await;
                Ok(Bytes::new())
            }
            "reloadQueues" => Ok(call
                .run_operation(Operation::ReloadQueues, async |_| Ok(Bytes::new()))
                .await?),
            method => Err(RpcException::NoSuchMethod(method.into())),
        }
    }
}

/// `settings` continues the `[hadoop_rpc]` table. Returns the server and its Hadoop RPC address.
pub async fn start_hadoop_server(settings: &str) -> (StubServer, SocketAddr) {
    let server = StubServer::start(&format!("{HADOOP_RPC_SETTINGS}{settings}")).await;
    let address = server.hadoop_rpc_address.unwrap();
    (server, address)
}

/// Reads a FATAL response, and asserts that the connection then closes.
pub async fn read_fatal_response(client: &mut HadoopClient) -> pb::RpcResponseHeader {
    let (header, _) = client.read_frame().await.expect("there was no response");
    assert_eq!(header.status(), Status::Fatal, "{header:?}");
    assert_eq!(client.read_frame().await, None);
    header
}
