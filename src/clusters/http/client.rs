//! Validates a cluster's URLs, and fails over between them.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, ensure};
use http::header;
use rustls::{ClientConfig, RootCertStore};
use tokio_rustls::TlsConnector;
use url::{Origin, Url};

use super::{
    connection::Connection,
    message::{Request, Response},
};
use crate::{
    clusters::{
        runtime::{DriverError, DriverResult, ErrorKind},
        settings::ClusterSettings,
    },
    tls::{install_crypto_provider, parse_ca_certificates},
};

pub struct FailoverClient {
    base_urls: Vec<Url>,
    tls: TlsConnector,
    timeout: Duration,
    /// The index in `base_urls` to try first.
    preferred_index: AtomicUsize,
}

impl FailoverClient {
    /// Validates the cluster's `urls` and `request_timeout`, and loads its CA certificates.
    pub fn new(settings: &ClusterSettings) -> anyhow::Result<Self> {
        ensure!(
            !settings.urls.is_empty(),
            "urls must contain at least one URL"
        );
        ensure!(
            !settings.request_timeout.is_zero(),
            "request_timeout must be above zero"
        );
        let base_urls = settings
            .urls
            .iter()
            .map(|text| parse_base_url(text))
            .collect::<anyhow::Result<Vec<_>>>()?;

        let root_certificates = load_root_certificates(settings, &base_urls)?;
        let tls_config = ClientConfig::builder_with_provider(install_crypto_provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(root_certificates)
            .with_no_client_auth();

        Ok(Self {
            base_urls,
            tls: Arc::new(tls_config).into(),
            timeout: settings.request_timeout,
            preferred_index: AtomicUsize::new(0),
        })
    }

    pub fn base_urls(&self) -> &[Url] {
        &self.base_urls
    }

    /// Opens a connection to one of `base_urls`.
    pub async fn open_connection(&self, base_url: &Url) -> DriverResult<Connection> {
        Connection::open(base_url, &self.tls, self.timeout).await
    }

    /// Sends `request` to the URL that responded last.
    ///
    /// It fails over, with the same method and body, only if the request certainly had no effect: to
    /// the configured URL that a redirect names, or else to the next one.
    pub async fn send_request(&self, request: &Request) -> DriverResult<Response> {
        let url_count = self.base_urls.len();
        let mut remaining_indexes: Vec<usize> = (0..url_count).collect();
        remaining_indexes.rotate_left(self.preferred_index.load(Ordering::Relaxed));
        let mut failure_messages = Vec::new();

        while !remaining_indexes.is_empty() {
            let index = remaining_indexes.remove(0);
            let base_url = &self.base_urls[index];

            match self.send_on_new_connection(base_url, request).await {
                Ok(response) if response.status.is_redirection() => {
                    let target = get_redirect_origin(&response);
                    failure_messages.push(self.describe_redirect(base_url, target.as_ref()));
                    // The stable sort moves the target to the front.
                    remaining_indexes
                        .sort_by_key(|other| Some(self.base_urls[*other].origin()) != target);
                }
                Ok(response) => {
                    self.preferred_index.store(index, Ordering::Relaxed);
                    return Ok(response);
                }
                Err(error) if error.kind() == ErrorKind::NotSent => {
                    failure_messages.push(error.to_string());
                }
                Err(error) => {
                    self.preferred_index
                        .store((index + 1) % url_count, Ordering::Relaxed);
                    return Err(error);
                }
            }
        }

        Err(DriverError::new(
            ErrorKind::NotSent,
            failure_messages.join("; "),
        ))
    }

    /// A reused connection that the server closed while it was idle would make the outcome indeterminate.
    async fn send_on_new_connection(
        &self,
        base_url: &Url,
        request: &Request,
    ) -> DriverResult<Response> {
        let mut connection = self.open_connection(base_url).await?;
        connection.send_request(request).await
    }

    fn describe_redirect(&self, base_url: &Url, target: Option<&Origin>) -> String {
        match target {
            Some(target) if self.base_urls.iter().all(|url| url.origin() != *target) => {
                let target = target.ascii_serialization();
                format!("{base_url} redirects to {target}, which is not in urls")
            }
            _ => format!("{base_url} is not the leader"),
        }
    }
}

fn get_redirect_origin(response: &Response) -> Option<Origin> {
    let location = response.headers.get(header::LOCATION)?.to_str().ok()?;
    let target = response.base_url.join(location).ok()?;
    Some(target.origin())
}

fn load_root_certificates(
    settings: &ClusterSettings,
    base_urls: &[Url],
) -> anyhow::Result<RootCertStore> {
    if let Some(path) = &settings.ca_file {
        let pem = fs::read(path)
            .with_context(|| format!("cannot read the ca_file {}", path.display()))?;
        return parse_ca_certificates(&pem, path).context("ca_file");
    }

    let mut root_certificates = RootCertStore::empty();
    if base_urls.iter().any(|url| url.scheme() == "https") {
        root_certificates.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    Ok(root_certificates)
}

fn parse_base_url(text: &str) -> anyhow::Result<Url> {
    let format_error =
        || format!("{text:?} in urls is not a URL such as http://rm1.example.com:8088");
    let url = Url::parse(text).with_context(format_error)?;

    ensure!(
        url.username().is_empty() && url.password().is_none(),
        "a URL in urls contains a user name or password"
    );
    let is_http = matches!(url.scheme(), "http" | "https");
    ensure!(
        is_http && url.query().is_none() && url.fragment().is_none(),
        format_error()
    );
    Ok(url)
}
