//! The single-threaded async runtime of the client commands.

/// Runs `future` to completion on the current thread.
pub fn block_on<T>(future: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(future);

    // A DNS lookup that hangs must not delay the exit.
    runtime.shutdown_background();
    result
}
