//! Authenticates a Hadoop client: [`SimpleAuth`] accepts its unverified user name, and [`KerberosAuth`]
//! verifies its ticket.

#[cfg(feature = "kerberos")]
mod gssapi;
mod kerberos;
mod proxy_users;
mod security_context;
mod simple;

pub use kerberos::KerberosAuth;
pub use security_context::SecurityContext;
pub use simple::SimpleAuth;
