//! Detects a connection pooler in transaction or statement mode, which breaks session settings and advisory locks.

use tokio_postgres::Client;

use crate::error::{Error, Result};

/// One round suffices on an idle pool. The others cover a busy one, which assigns its connections unpredictably.
const PROBE_ROUNDS: usize = 8;

/// Fails unless each of two open clients has its own server process, and retains it between transactions.
///
/// A pool that reuses its most recent connection assigns both clients the same process. A pool that rotates its
/// connections assigns one client different processes. The probe leaves no state on a shared connection.
pub async fn require_session_mode(clients: [&Client; 2]) -> Result<()> {
    let expected_pids = [
        query_backend_pid(clients[0]).await?,
        query_backend_pid(clients[1]).await?,
    ];
    let mut is_shared = expected_pids[0] == expected_pids[1];
    for index in [1, 0, 0, 1].repeat(PROBE_ROUNDS) {
        is_shared = is_shared || query_backend_pid(clients[index]).await? != expected_pids[index];
    }
    if is_shared {
        return Err(Error::precondition(
            "STORE_POOL_MODE",
            "the connection uses a pooler in transaction or statement mode, which does not preserve session \
             settings and locks: set pool_mode = session, or connect to PostgreSQL directly",
        ));
    }
    Ok(())
}

async fn query_backend_pid(client: &Client) -> Result<i32> {
    // An unnamed statement in one round trip, which works in every pool mode.
    Ok(client
        .query_typed_one("SELECT pg_backend_pid()", &[])
        .await?
        .try_get(0)?)
}
