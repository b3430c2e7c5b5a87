//! Raises the process's limit on open files, and divides it between the listeners.

use nix::sys::resource::{Resource, getrlimit, setrlimit};

/// File descriptors for the store and for the connections to clusters.
const RESERVED_FILE_COUNT: u64 = 512;

/// A number of connections for each listener.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ConnectionCounts {
    pub http: usize,
    pub hadoop_rpc: usize,
}

impl ConnectionCounts {
    /// Reduces both counts in proportion, so that neither listener can use the other's file descriptors.
    fn scale_to_fit(self, available_files: usize) -> Self {
        let total = self.http + self.hadoop_rpc;
        let scale = |count: usize| {
            (count as u64 * total.min(available_files) as u64).div_ceil(total as u64) as usize
        };
        Self {
            http: scale(self.http),
            hadoop_rpc: scale(self.hadoop_rpc),
        }
    }
}

/// Raises the soft limit on open files for the `requested` connections, up to the hard limit.
/// Returns the connections that the resulting limit allows.
pub fn raise_file_limit(requested: ConnectionCounts) -> anyhow::Result<ConnectionCounts> {
    let (mut soft_limit, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    let requested_files = (requested.http + requested.hadoop_rpc) as u64;
    let target_limit = hard_limit.min(requested_files + RESERVED_FILE_COUNT);
    if target_limit > soft_limit
        && setrlimit(Resource::RLIMIT_NOFILE, target_limit, hard_limit).is_ok()
    {
        soft_limit = target_limit;
    }

    let available_files = soft_limit - RESERVED_FILE_COUNT.min(soft_limit / 2);
    Ok(requested.scale_to_fit(available_files.try_into().unwrap_or(usize::MAX)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connection_counts_are_scaled_proportionally_to_file_limit() {
        for (requested, available_files, expected) in [
            ((200, 300), 1000, (200, 300)),
            ((200, 300), 100, (40, 60)),
            ((200, 0), 100, (100, 0)),
            ((1, 1000), 100, (1, 100)),
        ] {
            let (http, hadoop_rpc) = requested;
            let counts = ConnectionCounts { http, hadoop_rpc }.scale_to_fit(available_files);
            assert_eq!((counts.http, counts.hadoop_rpc), expected, "{requested:?}");
        }
    }
}
