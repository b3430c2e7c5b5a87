//! Derives the URL at which other machines open this replica's web console.

use std::{fs, path::Path};

use anyhow::Context;
use rustls::pki_types::CertificateDer;
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use super::{addresses::is_wildcard_address, schema::Settings};
use crate::tls::parse_pem;

/// `advertised_address` is `HOST:PORT`. The result has no trailing slash.
pub fn resolve_console_url(
    settings: &Settings,
    advertised_address: &str,
) -> anyhow::Result<String> {
    let (host, port) = advertised_address
        .rsplit_once(':')
        .context("the advertised address has no port")?;
    let scheme = match settings.tls.certificate {
        Some(_) => "https",
        None => "http",
    };

    let host = resolve_public_host(settings, host)?;
    Ok(format!("{scheme}://{host}:{port}"))
}

/// Replaces a wildcard `host` with a name in the server's certificate, or else with the machine's name.
pub fn resolve_public_host(settings: &Settings, host: &str) -> anyhow::Result<String> {
    if !is_wildcard_address(host) {
        return Ok(host.to_owned());
    }
    if let Some(path) = &settings.tls.certificate
        && let Some(name) = find_certificate_host(path)?
    {
        return Ok(name);
    }
    sysinfo::System::host_name().context("this machine has no host name: set advertise")
}

fn find_certificate_host(path: &Path) -> anyhow::Result<Option<String>> {
    let content = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let chain: Vec<CertificateDer> = parse_pem(&content, path, "certificate")?;
    let (_, certificate) =
        parse_x509_certificate(&chain[0]).with_context(|| path.display().to_string())?;

    let Ok(Some(extension)) = certificate.subject_alternative_name() else {
        return Ok(None);
    };
    let mut names = extension.value.general_names.iter();
    Ok(names.find_map(|name| match *name {
        GeneralName::DNSName(name) if name != "localhost" && !name.starts_with('*') => {
            Some(name.to_owned())
        }
        _ => None,
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn url_has_the_advertised_host_or_a_host_of_the_certificate() {
        let names = ["localhost", "*.example.com", "gate.example.com"].map(String::from);
        let certificate = rcgen::generate_simple_self_signed(names).unwrap().cert;
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(file.path(), certificate.pem()).unwrap();
        let mut tls_settings = Settings::default();
        tls_settings.tls.certificate = Some(file.path().to_owned());

        for (settings, address, expected_url) in [
            (&Settings::default(), "[::1]:7733", "http://[::1]:7733"),
            (&tls_settings, "gate2:443", "https://gate2:443"),
            (&tls_settings, "0.0.0.0:1", "https://gate.example.com:1"),
        ] {
            let url = resolve_console_url(settings, address).unwrap();
            assert_eq!(url, expected_url);
        }
    }
}
