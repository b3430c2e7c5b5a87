//! Tests that span the store's modules. They use SQLite, or PostgreSQL if `SCHEDGATE_TEST_POSTGRES` is set.

mod columns;
mod counts;
mod events;
mod fixture;
mod job_lists;
mod leadership;
mod observations;
mod packing_migration;
mod private_text_migration;
mod retention;
mod usage;
