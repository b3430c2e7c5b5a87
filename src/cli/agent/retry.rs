//! Retries the agent's calls after any error, so that its jobs continue despite an outage or an expired token.

use std::time::Duration;

use crate::cli::output;

const RETRY_DELAY: Duration = Duration::from_secs(1);

/// Repeats `attempt` until it succeeds. Prints each error that differs from the previous one.
pub async fn retry_until_success<T>(
    action: &str,
    attempt: impl AsyncFn() -> anyhow::Result<T>,
) -> T {
    let mut printed_warning = String::new();

    loop {
        let warning = match attempt().await {
            Ok(value) => return value,
            Err(error) => format!("cannot {action}; trying again: {error:#}"),
        };
        if warning != printed_warning {
            output::print_warning(&warning);
            printed_warning = warning;
        }
        tokio::time::sleep(RETRY_DELAY).await;
    }
}
