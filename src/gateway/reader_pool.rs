//! A bounded pool of read-only store connections, whose blocking calls run off the async threads.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Semaphore;

use crate::{
    error::{Error, Result},
    store::{Database, Store},
};

const MAX_CONCURRENT_READS: usize = 8;

pub struct ReaderPool {
    database: Arc<dyn Database>,
    idle_readers: Mutex<Vec<Store>>,
    read_permits: Arc<Semaphore>,
}

impl ReaderPool {
    pub fn new(database: Arc<dyn Database>) -> Self {
        Self {
            database,
            idle_readers: Mutex::default(),
            read_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_READS)),
        }
    }

    pub async fn read_store<T: Send + 'static>(
        self: &Arc<Self>,
        read: impl FnOnce(&mut Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let permit = self.read_permits.clone().acquire_owned().await;
        let pool = self.clone();
        let task = tokio::task::spawn_blocking(move || {
            // The read continues if the caller is cancelled, so the task owns the permit.
            let _permit = permit;
            pool.read_blocking(read)
        });
        task.await
            .map_err(|error| Error::Internal(format!("a store read task failed: {error}")))?
    }

    fn read_blocking<T>(&self, read: impl FnOnce(&mut Store) -> Result<T>) -> Result<T> {
        let idle_reader = self.idle_readers.lock().pop();
        let mut store = match idle_reader {
            Some(store) => store,
            None => Store::open_reader(&*self.database)?,
        };

        let result = read(&mut store);
        match result {
            // The cause of this connection's failure most likely affects the idle ones too.
            Err(Error::Unavailable(_)) => self.idle_readers.lock().clear(),
            _ => self.idle_readers.lock().push(store),
        }
        result
    }
}
