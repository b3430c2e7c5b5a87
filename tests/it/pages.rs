//! Tests how the web page's files are served. `interop/test_web.py` tests their behaviour in a browser.

use std::{fs, path::Path};

use crate::harness::TestGateway;

async fn send_get(gateway: &TestGateway, url_path: &str) -> reqwest::Response {
    schedgate::testing::install_crypto_provider();
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let url = format!("http://{}{url_path}", gateway.address);
    client.get(url).send().await.unwrap()
}

async fn assert_file_is_served(
    gateway: &TestGateway,
    file: &Path,
    url_path: &str,
    expected_content_type: &str,
) {
    let response = send_get(gateway, url_path).await;
    assert_eq!(response.status(), 200, "{url_path}");

    let headers = response.headers();
    assert_eq!(headers["content-type"], expected_content_type, "{url_path}");
    assert_eq!(headers["x-content-type-options"], "nosniff", "{url_path}");

    let policy = headers["content-security-policy"].to_str().unwrap();
    assert!(
        policy.starts_with("default-src 'none';"),
        "{url_path}: {policy}"
    );
    assert!(!policy.contains("unsafe"), "{url_path}: {policy}");

    let expected_body = fs::read_to_string(file).unwrap();
    assert_eq!(response.text().await.unwrap(), expected_body, "{url_path}");
}

#[tokio::test]
async fn every_web_asset_is_served_with_strict_content_security_policy() {
    let gateway = TestGateway::start("").await;
    let repository_root = Path::new(env!("CARGO_MANIFEST_DIR"));

    let index_file = repository_root.join("web/index.html");
    assert_file_is_served(&gateway, &index_file, "/", "text/html; charset=utf-8").await;

    for directory in ["web", "web/views"] {
        for entry in fs::read_dir(repository_root.join(directory)).unwrap() {
            let file = entry.unwrap().path();
            let expected_content_type = match file.extension().unwrap_or_default().to_str() {
                Some("js") if !file.ends_with("eslint.config.js") => {
                    "text/javascript; charset=utf-8"
                }
                Some("css") => "text/css; charset=utf-8",
                Some("svg") => "image/svg+xml",
                _ => continue,
            };

            let url_path = format!("/{}", file.strip_prefix(repository_root).unwrap().display());
            assert_file_is_served(&gateway, &file, &url_path, expected_content_type).await;
        }
    }
}

#[tokio::test]
async fn path_that_is_not_a_web_asset_returns_404() {
    let gateway = TestGateway::start("").await;

    for url_path in [
        "/schedgate.toml",
        "/web/",
        "/web/package.json",
        "/web/eslint.config.js",
        "/web/..%2fschedgate.toml",
    ] {
        let response = send_get(&gateway, url_path).await;
        assert_eq!(response.status(), 404, "{url_path}");

        let body = response.text().await.unwrap();
        assert!(body.contains("The web page is at /"), "{url_path}: {body}");
    }
}
