//! The gateway's settings. A flag overrides its `SCHEDGATE_*` variable, which overrides `schedgate.toml`.

mod addresses;
mod console_url;
mod gateway_config;
mod parse;
mod reload;
mod schema;
mod store;
mod values;

pub use addresses::{parse_authority, resolve_listen_address};
pub use console_url::resolve_public_host;
pub use gateway_config::ValidatedSettings;
pub use schema::Settings;
pub use store::{StoreFlags, open_store};
