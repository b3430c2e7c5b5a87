//! A connection's client certificate as a credential.
//!
//! The subject's common name is the user. Its organizations and organizational units are the groups. A certificate with
//! a SPIFFE ID has that as its user, and no groups.

use std::{
    fmt::Display,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use rustls::pki_types::CertificateDer;
use x509_parser::{certificate::X509Certificate, extensions::GeneralName, parse_x509_certificate};

use super::{expiry::get_expiry_time, server_config::Tls};
use crate::{
    api::auth::{settings::AuthSettings, verified_credential::VerifiedCredential},
    error::{Error, Result},
    gateway::{Caller, Identity},
};

struct CachedVerification {
    /// The configuration that verified the chain. The weak reference prevents reuse of its address.
    tls: Weak<Tls>,
    credential: VerifiedCredential,
}

/// The certificate chain from a connection's handshake. It is verified again after each change of
/// the TLS files, so that a revocation applies to open connections.
pub struct ClientCertificate {
    chain: Vec<CertificateDer<'static>>,
    cache: Mutex<Option<CachedVerification>>,
}

impl ClientCertificate {
    pub fn new(chain: &[CertificateDer<'static>]) -> Self {
        Self {
            chain: chain.to_vec(),
            cache: Mutex::default(),
        }
    }

    /// Returns the chain's caller. `settings` supplies the user mapping and the role bindings.
    pub fn verify_chain(&self, tls: &Arc<Tls>, settings: &AuthSettings) -> Result<Caller> {
        let mut cache = self.cache.lock();
        let verification = match &mut *cache {
            Some(cached) if cached.tls.as_ptr() == Arc::as_ptr(tls) => cached,
            stale_entry => stale_entry.insert(CachedVerification {
                tls: Arc::downgrade(tls),
                credential: self.verify_uncached(tls, settings)?,
            }),
        };
        verification.credential.get_caller("client certificate")
    }

    fn verify_uncached(&self, tls: &Tls, settings: &AuthSettings) -> Result<VerifiedCredential> {
        let Some((leaf, intermediates)) = self.chain.split_first() else {
            return Err(build_certificate_error("the chain is empty"));
        };
        tls.verify_client_chain(leaf, intermediates)
            .map_err(build_certificate_error)?;

        let (_, certificate) = parse_x509_certificate(leaf).map_err(build_certificate_error)?;
        let caller = settings.resolve_caller(extract_identity(&certificate)?)?;
        Ok(VerifiedCredential::new(
            caller,
            get_expiry_time(&certificate),
        ))
    }
}

fn extract_identity(certificate: &X509Certificate) -> Result<Identity> {
    // SPIFFE does not define the subject. SPIRE fills it with `O=SPIRE` and the first DNS name.
    if let Some(spiffe_id) = find_spiffe_id(certificate)? {
        return Ok(Identity {
            user: spiffe_id.into(),
            ..Identity::default()
        });
    }

    let subject = certificate.subject();
    let common_names: Vec<_> = subject.iter_common_name().collect();
    let user = match common_names[..] {
        [] => find_alternative_name(certificate),
        [common_name] => common_name.as_str().ok(),
        _ => None,
    };
    let Some(user) = user else {
        return Err(build_certificate_error(
            "the subject must have one common name, or none and a URI or DNS alternative name",
        ));
    };

    let groups = subject
        .iter_organization()
        .chain(subject.iter_organizational_unit())
        .filter_map(|attribute| attribute.as_str().ok())
        .map(String::from)
        .collect();

    Ok(Identity {
        user: user.into(),
        groups,
        ..Identity::default()
    })
}

fn find_spiffe_id<'a>(certificate: &X509Certificate<'a>) -> Result<Option<&'a str>> {
    let uris: Vec<_> = iter_alternative_names(certificate)
        .filter_map(|name| match name {
            GeneralName::URI(uri) => Some(*uri),
            _ => None,
        })
        .collect();

    match uris[..] {
        _ if !uris.iter().any(|uri| uri.starts_with("spiffe://")) => Ok(None),
        [spiffe_id] => Ok(Some(spiffe_id)),
        _ => Err(build_certificate_error(
            "a SPIFFE ID must be the only URI alternative name",
        )),
    }
}

/// Returns the first URI or DNS name.
fn find_alternative_name<'a>(certificate: &X509Certificate<'a>) -> Option<&'a str> {
    iter_alternative_names(certificate).find_map(|name| match name {
        GeneralName::URI(name) | GeneralName::DNSName(name) => Some(*name),
        _ => None,
    })
}

fn iter_alternative_names<'a, 'b>(
    certificate: &'b X509Certificate<'a>,
) -> impl Iterator<Item = &'b GeneralName<'a>> {
    let extension = certificate.subject_alternative_name().ok().flatten();
    extension
        .into_iter()
        .flat_map(|extension| &extension.value.general_names)
}

fn build_certificate_error(cause: impl Display) -> Error {
    Error::Unauthenticated(format!("client certificate: {cause}"))
}
