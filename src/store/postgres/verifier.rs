//! Verifies the database's certificate as libpq does. In addition to the web PKI, that accepts the certificates that
//! PostgreSQL's manual describes: X.509 version 1, a host name that is only in the common name, and a trusted
//! self-signed certificate.

use rustls::{
    CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key},
    pki_types::{CertificateDer, CertificateRevocationListDer, ServerName, UnixTime},
    server::ParsedCertificate,
};
use x509_parser::{
    certificate::X509Certificate, extensions::GeneralName, parse_x509_certificate, time::ASN1Time,
    x509::X509Version,
};

use super::certificate_chain::{CertificateChain, check_validity_period, has_name_constraints};

#[derive(Debug)]
pub struct Verifier {
    /// `None` accepts any certificate.
    pub trust_policy: Option<TrustPolicy>,
    pub algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub struct TrustPolicy {
    pub certificates: Vec<CertificateDer<'static>>,
    /// If there is any, each issuer in the chain must have one.
    pub revocation_lists: Vec<CertificateRevocationListDer<'static>>,
    pub verifies_host_name: bool,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(policy) = &self.trust_policy else {
            return Ok(ServerCertVerified::assertion());
        };
        let leaf = parse_certificate(end_entity)?;
        let trusted = parse_certificates(&policy.certificates);
        let untrusted = parse_certificates(intermediates);
        let time = ASN1Time::from_timestamp(now.as_secs() as i64)
            .map_err(|_| Error::FailedToGetCurrentTime)?;
        let build_chain = || CertificateChain::new(&leaf, &untrusted, &trusted, time);

        if policy.certificates.contains(end_entity) {
            check_validity_period(&leaf, time)?;
        } else if leaf.version() == X509Version::V1 {
            build_chain()?.require_no_name_constraints()?;
        } else {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(policy.certificates.iter().cloned());
            verify_server_cert_signed_by_trust_anchor(
                &ParsedCertificate::try_from(end_entity)?,
                &roots,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }

        if !policy.revocation_lists.is_empty() {
            build_chain()?.check_revocation(&policy.revocation_lists, time)?;
        }
        if policy.verifies_host_name {
            // webpki applies name constraints only to alternative names.
            let is_constrained = trusted.iter().chain(&untrusted).any(has_name_constraints);
            if is_constrained || !matches_common_name(&leaf, name) {
                verify_alternative_name(end_entity, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    /// rustls has no function for TLS 1.2 that takes a public key instead of a version 3 certificate.
    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse_certificate(certificate)?;
        let public_key = &certificate.public_key().subject_public_key.data;
        let is_valid = self
            .algorithms
            .mapping
            .iter()
            .filter(|(scheme, _)| *scheme == signature.scheme)
            .flat_map(|(_, algorithms)| *algorithms)
            .any(|algorithm| {
                algorithm
                    .verify_signature(public_key, message, signature.signature())
                    .is_ok()
            });

        if !is_valid {
            return Err(CertificateError::BadSignature.into());
        }
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let certificate = parse_certificate(certificate)?;
        let public_key = certificate.public_key().raw.into();
        verify_tls13_signature_with_raw_key(message, &public_key, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

fn parse_certificate(der: &[u8]) -> Result<X509Certificate<'_>, CertificateError> {
    let (_, certificate) =
        parse_x509_certificate(der).map_err(|_| CertificateError::BadEncoding)?;
    Ok(certificate)
}

/// Skips a certificate that cannot be parsed.
fn parse_certificates<'a>(certificates: &'a [CertificateDer]) -> Vec<X509Certificate<'a>> {
    certificates
        .iter()
        .filter_map(|der| parse_certificate(der).ok())
        .collect()
}

fn verify_alternative_name(end_entity: &CertificateDer, name: &ServerName) -> Result<(), Error> {
    match ParsedCertificate::try_from(end_entity) {
        Ok(parsed) => verify_server_name(&parsed, name),
        // A version 1 certificate has no alternative names.
        Err(_) => Err(CertificateError::NotValidForNameContext {
            expected: name.to_owned(),
            presented: list_common_names(&parse_certificate(end_entity)?),
        }
        .into()),
    }
}

/// The common name is used only if there is no alternative name of the same type as `name`.
fn matches_common_name(certificate: &X509Certificate, name: &ServerName) -> bool {
    let Ok(extension) = certificate.subject_alternative_name() else {
        return false;
    };
    let mut alternative_names = extension
        .iter()
        .flat_map(|extension| &extension.value.general_names);
    let has_alternative_name = alternative_names.any(|alternative_name| {
        matches!(
            (alternative_name, name),
            (GeneralName::DNSName(_), ServerName::DnsName(_))
                | (GeneralName::IPAddress(_), ServerName::IpAddress(_))
        )
    });

    !has_alternative_name
        && list_common_names(certificate)
            .first()
            .is_some_and(|pattern| matches_host(pattern, &name.to_str()))
}

fn list_common_names(certificate: &X509Certificate) -> Vec<String> {
    let attributes = certificate.subject().iter_common_name();
    attributes
        .map(|attribute| attribute.as_str().unwrap_or_default().to_owned())
        .collect()
}

/// A leading `*.` in `pattern` matches exactly one label.
fn matches_host(pattern: &str, host: &str) -> bool {
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(pattern_domain), Some((_, domain))) => pattern_domain.eq_ignore_ascii_case(domain),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{CertificateParams, DnType, KeyPair, date_time_ymd};

    use super::*;
    use crate::tls::install_crypto_provider;

    /// Verifies a self-signed certificate that is itself trusted.
    fn verify_trusted(params: &CertificateParams, host: &str) -> Result<(), Error> {
        let certificate = params.self_signed(&KeyPair::generate().unwrap()).unwrap();
        let verifier = Verifier {
            trust_policy: Some(TrustPolicy {
                certificates: vec![certificate.der().clone()],
                revocation_lists: Vec::new(),
                verifies_host_name: true,
            }),
            algorithms: install_crypto_provider().signature_verification_algorithms,
        };

        let name = ServerName::try_from(host).unwrap();
        verifier.verify_server_cert(certificate.der(), &[], &name, &[], UnixTime::now())?;
        Ok(())
    }

    #[test]
    fn common_name_is_used_only_without_an_alternative_name_of_the_same_type() {
        for (common_name, alternative_name, host, expected) in [
            ("DB.example", None, "db.example", true),
            ("db.example", None, "other.example", false),
            ("*.example", None, "db.example", true),
            ("*.example", None, "a.db.example", false),
            ("db.example", Some("other.example"), "db.example", false),
            ("db.example", Some("other.example"), "other.example", true),
            ("db.example", Some("192.0.2.1"), "db.example", true),
            ("192.0.2.2", Some("192.0.2.1"), "192.0.2.2", false),
        ] {
            let alternative_names = Vec::from_iter(alternative_name.map(String::from));
            let mut params = CertificateParams::new(alternative_names).unwrap();
            params
                .distinguished_name
                .push(DnType::CommonName, common_name);

            let result = verify_trusted(&params, host);
            assert_eq!(result.is_ok(), expected, "{common_name} {host}: {result:?}");
        }
    }

    #[test]
    fn trusted_certificate_expires() {
        let mut params = CertificateParams::new(["db.example".to_owned()]).unwrap();
        params.not_after = date_time_ymd(2020, 1, 1);

        let result = verify_trusted(&params, "db.example");
        assert_eq!(result, Err(CertificateError::Expired.into()));
    }
}
