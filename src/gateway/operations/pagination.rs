//! Page sizes and tokens. A token contains the key of the last item examined, so later changes
//! never shift a page.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use ring::digest::{SHA256, digest};

use super::arguments::parse_count;
use crate::{
    error::{Error, Result},
    store::MAX_PAGE_BYTES,
};

const DEFAULT_PAGE_SIZE: usize = 100;
const MAX_PAGE_SIZE: usize = 1000;
const FILTER_HASH_BYTES: usize = 6;

/// A request for one page of a list.
pub struct Page {
    /// Part of each token, so that a list rejects the token of another list or filter.
    list_name: String,
    size: usize,
    start_after: Option<String>,
}

pub struct PageItems<T> {
    pub items: Vec<T>,
    /// Empty on the last page.
    pub next_page_token: String,
}

impl Page {
    pub fn new(list_name: &str, page_size: i32, page_token: &str) -> Result<Self> {
        let size = parse_count("page_size", page_size, DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)?;
        let start_after = if page_token.is_empty() {
            None
        } else {
            Some(decode_token(list_name, page_token).ok_or_else(build_token_error)?)
        };
        Ok(Self {
            list_name: list_name.to_owned(),
            size,
            start_after,
        })
    }

    /// A page whose tokens are valid only with an equal `filter`.
    pub fn with_filter(
        list_name: &str,
        filter: &impl prost::Message,
        page_size: i32,
        page_token: &str,
    ) -> Result<Self> {
        let hash = digest(&SHA256, &filter.encode_to_vec());
        let filter_id = URL_SAFE_NO_PAD.encode(&hash.as_ref()[..FILTER_HASH_BYTES]);
        Self::new(&format!("{list_name}/{filter_id}"), page_size, page_token)
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The key of the last item of the previous page.
    pub fn start_after(&self) -> Option<&str> {
        self.start_after.as_deref()
    }

    /// [`Self::start_after`] for a list whose keys are numbers.
    pub fn parse_numeric_key(&self) -> Result<Option<i64>> {
        let key = self.start_after().map(str::parse).transpose();
        key.map_err(|_| build_token_error())
    }

    /// Returns the token of the page that follows the item with `last_key`.
    pub fn encode_token(&self, last_key: impl std::fmt::Display) -> String {
        URL_SAFE_NO_PAD.encode(format!("{}:{last_key}", self.list_name))
    }

    /// Collects items up to the page size and [`MAX_PAGE_BYTES`], and at least one.
    pub fn collect_items<T: prost::Message>(
        &self,
        remaining_items: impl Iterator<Item = T>,
        get_key: impl Fn(&T) -> String,
    ) -> PageItems<T> {
        let mut items = Vec::new();
        let mut total_bytes = 0;

        for item in remaining_items {
            total_bytes += item.encoded_len();
            let is_full = items.len() == self.size || total_bytes > MAX_PAGE_BYTES;
            if is_full && let Some(last_item) = items.last() {
                let next_page_token = self.encode_token(get_key(last_item));
                return PageItems {
                    items,
                    next_page_token,
                };
            }
            items.push(item);
        }
        PageItems {
            items,
            next_page_token: String::new(),
        }
    }
}

fn decode_token(list_name: &str, token: &str) -> Option<String> {
    let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
    let key = text.strip_prefix(list_name)?.strip_prefix(':')?;
    Some(key.to_owned())
}

pub fn build_token_error() -> Error {
    Error::invalid(
        "page_token",
        "BAD_PAGE_TOKEN",
        "page_token is not a valid next_page_token of this list: restart the list without a token, and repeat its filter on every page",
    )
}
