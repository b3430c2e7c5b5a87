//! The cacheable result of verifying a token or a client certificate.

use std::time::SystemTime;

use crate::{
    error::{Error, Result},
    gateway::{Caller, Identity},
};

/// A credential whose signature or digest is valid. Its expiry is checked on every use.
#[derive(PartialEq)]
pub struct VerifiedCredential {
    caller: Caller,
    expiry_time: SystemTime,
}

impl VerifiedCredential {
    pub fn new(caller: Caller, expiry_time: SystemTime) -> Self {
        Self {
            caller,
            expiry_time,
        }
    }

    pub fn identity(&self) -> Option<&Identity> {
        self.caller.identity()
    }

    pub fn expiry_time(&self) -> SystemTime {
        self.expiry_time
    }

    /// Returns the caller, or an error that names `credential_type` if the credential has expired.
    pub fn get_caller(&self, credential_type: &str) -> Result<Caller> {
        if SystemTime::now() >= self.expiry_time {
            let message = format!("the {credential_type} has expired");
            return Err(Error::Unauthenticated(message));
        }
        Ok(self.caller.clone())
    }
}
