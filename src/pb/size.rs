//! Limits responses to the message size that a gRPC client accepts by default.

use prost::Message;

pub const MAX_RESPONSE_BYTES: usize = 4 << 20;
/// The limit on a response's lists, which reserves 64 KiB for its other fields.
pub const MAX_LIST_BYTES: usize = MAX_RESPONSE_BYTES - (64 << 10);

/// Returns the size of `item` in a repeated field, with its tag and length.
pub fn compute_item_bytes(item: &impl Message) -> usize {
    let length = item.encoded_len();
    2 + prost::length_delimiter_len(length) + length
}

pub fn compute_list_bytes(items: &[impl Message]) -> usize {
    items.iter().map(compute_item_bytes).sum()
}

/// Retains the leading `items` that total at most `max_bytes`, and returns the number of removed items.
pub fn truncate_to_bytes(items: &mut Vec<impl Message>, max_bytes: usize) -> usize {
    let mut total_bytes = 0;
    let fitting_count = items
        .iter()
        .take_while(|item| {
            total_bytes += compute_item_bytes(*item);
            total_bytes <= max_bytes
        })
        .count();

    let omitted_count = items.len() - fitting_count;
    items.truncate(fitting_count);
    omitted_count
}
