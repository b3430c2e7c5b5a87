//! An `Authorization` header whose secret is in a file.
//!
//! The file is read for each request, so it can be rotated. No error contains any of its content.

use std::{fs::File, io::Read, path::PathBuf};

use anyhow::{Context, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderValue, StatusCode, header};
use regex::bytes::Regex;
use url::{Host, Url};

use super::message::{Request, Response};

const MAX_FILE_BYTES: u64 = 16 << 10;
const REDACTED: &str = "[redacted]";
/// One character, escaped as in JSON, Java, XML, HTML or a URL.
const ESCAPE_PATTERN: &str =
    r"(?:\\+u[[:xdigit:]]{4}){1,2}|\\+[[:punct:]]|&#?[[:alnum:]]+;|(?:%[[:xdigit:]]{2}){1,4}|\+";

#[derive(Clone, Debug)]
pub enum CredentialFile {
    /// It contains `USER:PASSWORD`.
    Basic(PathBuf),
    /// It contains a token.
    Bearer(PathBuf),
}

/// Has no `Debug` implementation, so that it cannot be logged.
pub struct Credential {
    header_value: HeaderValue,
    /// The secret, and its encoding in the header if that differs.
    secrets: Vec<String>,
}

impl CredentialFile {
    /// Fails if the credential would be sent to `base_url` unencrypted over a network.
    pub fn check_transport(&self, base_url: &Url) -> anyhow::Result<()> {
        let is_loopback = match base_url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        ensure!(
            base_url.scheme() == "https" || is_loopback,
            "{} requires https, but urls contains {base_url}",
            self.setting_key()
        );
        Ok(())
    }

    pub fn read_credential(&self) -> anyhow::Result<Credential> {
        let (Self::Basic(path) | Self::Bearer(path)) = self;
        let read_file = || {
            let mut text = String::new();
            let mut reader = File::open(path)?.take(MAX_FILE_BYTES + 1);
            let byte_count = reader.read_to_string(&mut text)?;
            ensure!(
                byte_count as u64 <= MAX_FILE_BYTES,
                "it exceeds {MAX_FILE_BYTES} bytes"
            );
            self.parse_credential(text.trim_end_matches(['\r', '\n']))
        };

        read_file()
            .with_context(|| format!("cannot read the {} {}", self.setting_key(), path.display()))
    }

    fn parse_credential(&self, text: &str) -> anyhow::Result<Credential> {
        ensure!(
            !text.is_empty() && !text.contains(char::is_control),
            "it must contain exactly one line, without control characters"
        );

        let (header_text, secrets) = match self {
            Self::Basic(_) => {
                let (_, password) = text
                    .split_once(':')
                    .filter(|(_, password)| !password.is_empty())
                    .context("it must contain USER:PASSWORD")?;
                let encoded = STANDARD.encode(text);
                (format!("Basic {encoded}"), vec![encoded, password.into()])
            }
            Self::Bearer(_) => (format!("Bearer {text}"), vec![text.into()]),
        };

        let mut header_value = HeaderValue::try_from(header_text)?;
        header_value.set_sensitive(true);
        Ok(Credential {
            header_value,
            secrets,
        })
    }

    fn setting_key(&self) -> &'static str {
        match self {
            Self::Basic(_) => "basic_auth_file",
            Self::Bearer(_) => "bearer_token_file",
        }
    }
}

impl Credential {
    pub fn add_header(&self, request: Request) -> Request {
        request.with_header(header::AUTHORIZATION, self.header_value.clone())
    }

    /// Removes the secret from an error response, whose body may be logged or stored.
    pub fn redact_response(&self, response: &mut Response) {
        if response.status == StatusCode::UNAUTHORIZED {
            // This body is about the credential, and may quote it truncated or escaped.
            response.body = "the credential was rejected".into();
        } else if response.has_error_status() {
            response.body = redact_secrets(&response.body, &self.secrets).into();
        }
    }
}

/// Replaces each of `secrets` in `body`, also where any of its special characters is escaped.
fn redact_secrets(body: &[u8], secrets: &[String]) -> Vec<u8> {
    let patterns: Vec<_> = secrets
        .iter()
        .map(|secret| build_secret_pattern(secret))
        .collect();

    match Regex::new(&patterns.join("|")) {
        Ok(regex) => regex.replace_all(body, REDACTED.as_bytes()).into_owned(),
        // The pattern exceeds the library's size limit.
        Err(_) => REDACTED.into(),
    }
}

fn build_secret_pattern(secret: &str) -> String {
    let mut pattern = String::new();
    for character in secret.chars() {
        if character.is_ascii_alphanumeric() {
            pattern.push(character);
        } else {
            let literal = regex::escape(&character.to_string());
            pattern += &format!("(?:{ESCAPE_PATTERN}|{literal})");
        }
    }
    pattern
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_is_redacted_in_every_escaped_form() {
        let secrets = [r#"s3"cr/ét<x>"#.to_owned()];
        for quoted in [
            r#"s3"cr/ét<x>"#,
            r#"s3\"cr\/\u00e9t\u003cx\u003e"#,
            r#"s3\\\"cr/ét<x>"#,
            "s3&quot;cr&#47;&#xE9;t&lt;x&gt;",
            "s3%22cr%2F%C3%A9t%3Cx%3E",
        ] {
            let body = format!("password {quoted} has expired");

            let redacted = redact_secrets(body.as_bytes(), &secrets);

            assert_eq!(redacted, b"password [redacted] has expired", "{quoted}");
        }
    }

    #[test]
    fn check_transport_requires_https_except_on_loopback() {
        let file = CredentialFile::Bearer(PathBuf::new());
        for (url, expected) in [
            ("https://knox.example.com", true),
            ("http://localhost:8443", true),
            ("http://[::1]", true),
            ("http://knox.example.com", false),
            ("http://192.0.2.1", false),
        ] {
            let result = file.check_transport(&url.parse().unwrap());

            assert_eq!(result.is_ok(), expected, "{url}");
        }
    }
}
