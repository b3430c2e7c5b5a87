//! Allocates GPUs exclusively to each job.

use std::cell::RefCell;

use anyhow::ensure;
use tokio::sync::{Semaphore, SemaphorePermit};

pub const VISIBLE_DEVICES_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

pub struct GpuPool {
    device_count: usize,
    free_devices: RefCell<Vec<String>>,
    /// One permit for each free device.
    semaphore: Semaphore,
}

impl GpuPool {
    pub fn new(devices: Vec<String>) -> Self {
        Self {
            device_count: devices.len(),
            semaphore: Semaphore::new(devices.len()),
            free_devices: RefCell::new(devices),
        }
    }

    /// Waits until `count` devices are free. A gateway can assign more than are free, as it does in observe mode.
    pub async fn allocate_devices(&self, count: usize) -> anyhow::Result<GpuAllocation<'_>> {
        ensure!(
            count <= self.device_count,
            "the job requests {count} GPUs, but the agent has {}",
            self.device_count
        );

        let permit = self.semaphore.acquire_many(count.try_into()?).await?;
        Ok(GpuAllocation {
            pool: self,
            devices: self.free_devices.borrow_mut().drain(..count).collect(),
            _permit: permit,
        })
    }
}

/// Dropping it frees the devices.
pub struct GpuAllocation<'a> {
    pool: &'a GpuPool,
    devices: Vec<String>,
    _permit: SemaphorePermit<'a>,
}

impl GpuAllocation<'_> {
    pub fn devices(&self) -> &[String] {
        &self.devices
    }
}

impl Drop for GpuAllocation<'_> {
    fn drop(&mut self) {
        let mut free_devices = self.pool.free_devices.borrow_mut();
        free_devices.append(&mut self.devices);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn allocation_waits_for_devices_and_does_not_block_jobs_without_gpus() {
        let pool = GpuPool::new(["a", "b", "c"].map(String::from).to_vec());
        let first = pool.allocate_devices(2).await.unwrap();
        assert_eq!(first.devices(), ["a", "b"]);

        let mut second = pin!(pool.allocate_devices(2));
        assert!(second.as_mut().now_or_never().is_none());
        assert!(pool.allocate_devices(0).now_or_never().is_some());

        drop(first);
        assert_eq!(second.await.unwrap().devices(), ["c", "a"]);
        assert!(pool.allocate_devices(4).await.is_err());
    }
}
