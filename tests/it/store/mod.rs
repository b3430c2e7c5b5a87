//! The store, tested through the binary. The interoperability tests run these again on PostgreSQL.

mod backup;
mod fixture;
mod persistence;
mod released_stores;
mod restore;
mod retention;
mod startup;
