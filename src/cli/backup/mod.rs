//! `backup`, `restore`, and `confirm-not-run`, which follows a restore.

mod confirm;
mod store_commands;

pub use confirm::{ConfirmArgs, confirm_not_run};
pub use store_commands::{Args, back_up_store, restore_store};
