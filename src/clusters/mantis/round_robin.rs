//! Limits the requests of one poll, without starving any job.

/// Returns up to `batch_size` of `items`. Consecutive values of `poll_count` cover all of them.
pub fn take_round_robin<T>(mut items: Vec<T>, batch_size: usize, poll_count: usize) -> Vec<T> {
    if !items.is_empty() {
        let start_index = poll_count * batch_size % items.len();
        items.rotate_left(start_index);
        items.truncate(batch_size);
    }
    items
}
