//! Reads the expiry time of an X.509 certificate.

use std::time::{Duration, SystemTime};

use x509_parser::certificate::X509Certificate;

/// Returns the certificate's `notAfter` time, or the Unix epoch if that is earlier.
pub fn get_expiry_time(certificate: &X509Certificate) -> SystemTime {
    let unix_seconds = certificate.validity().not_after.timestamp();
    SystemTime::UNIX_EPOCH + Duration::from_secs(unix_seconds.try_into().unwrap_or(0))
}
