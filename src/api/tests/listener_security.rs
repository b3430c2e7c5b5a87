//! Settings that would expose the gateway, cross-origin requests, and the trusted proxy.

use http::Method;
use tonic::Code;

use super::{
    client::{CORDON_CLUSTER, Client, GET_CLUSTER},
    credentials::TestCredentials,
    stub_backend::fetch_identity,
    stub_server::{StubServer, bind_server},
};
use crate::api::ServerSettings;

#[test]
fn non_loopback_address_requires_authentication_and_tls() {
    let tls = "tls = { certificate = 'server.pem', key = 'server.pem' }\n";

    for (address, settings, expected_error) in [
        ("127.0.0.1:7733", String::new(), None),
        ("[::1]:7733", "auth.tokens = 'tokens.toml'".into(), None),
        (
            "0.0.0.0:7733",
            String::new(),
            Some("schedgate credentials init"),
        ),
        ("[::]:7733", tls.into(), Some("without authentication")),
        (
            "0.0.0.0:7733",
            "auth.tokens = 'tokens.toml'".into(),
            Some("without TLS"),
        ),
        (
            "0.0.0.0:7733",
            format!("{tls}auth.tokens = 'tokens.toml'"),
            None,
        ),
        (
            "0.0.0.0:7733",
            "auth.trusted_proxy.addresses = ['127.0.0.1']".into(),
            None,
        ),
    ] {
        let parsed: ServerSettings = toml::from_str(&settings).unwrap();
        match (parsed.validate(address.parse().unwrap()), expected_error) {
            (Ok(()), None) => {}
            (Err(error), Some(cause)) if error.to_string().contains(cause) => {}
            (result, _) => panic!("{address} with {settings}: {result:?}"),
        }
    }
}

#[tokio::test]
async fn invalid_settings_are_rejected_with_the_cause() {
    let credentials = TestCredentials::new();
    let other_credentials = TestCredentials::new();
    let [server, ca, ca_key] =
        ["server.pem", "ca.pem", "ca.key"].map(|name| credentials.format_path(name));
    let jwt = "[auth.jwt]\naudience = 'schedgate'\nissuer = 'http://id.example.com'";

    for (settings, cause) in [
        (
            "auth.administrators = ['alice']".into(),
            "no authentication method",
        ),
        (format!("tls.client_ca = {ca}"), "needs both"),
        (
            format!("tls = {{ certificate = {server}, key = {ca} }}"),
            "no PEM private key that is unencrypted",
        ),
        (
            format!("tls = {{ certificate = {server}, key = {server}, ca = {ca_key} }}"),
            "contains no PEM certificate",
        ),
        (
            format!("{}\nca = {ca_key}", jwt.replace("http:", "https:")),
            "contains no PEM certificate",
        ),
        (
            format!(
                "tls = {{ certificate = {server}, key = {} }}",
                other_credentials.format_path("server.pem")
            ),
            "no usable key",
        ),
        (
            format!("auth.tokens = {}", credentials.format_path("absent")),
            "cannot read",
        ),
        (jwt.into(), "only over https"),
        (format!("{jwt}\njwks = {ca}"), "not a JSON Web Key Set"),
        (format!("{jwt}\nalgorithms = ['HS256']"), "shared-secret"),
        ("[auth.trusted_proxy]".into(), "must list the proxy"),
        (
            "auth.trusted_proxy.addresses = ['mesh']".into(),
            "neither an IP address nor",
        ),
        ("limits.calls = 0".into(), "limits.calls"),
        ("auth.administrator = []".into(), "unknown field"),
    ] {
        let error = format!("{:#}", bind_server(&settings).await.err().expect(cause));
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[tokio::test]
async fn foreign_host_or_origin_is_rejected_without_authentication() {
    let server = StubServer::start("").await;
    let same_origin = format!("http://{}", server.address);

    for (name, value, status) in [
        ("host", "other.example.com:7733", 403),
        ("host", "localhost.example.com", 403),
        ("host", "127.0.0.1.example.com", 403),
        ("origin", "https://other.example.com", 403),
        ("origin", "http://127.0.0.1:1", 403),
        ("origin", "null", 403),
        ("origin", &same_origin, 200),
        ("host", "LocalHost:9000", 200),
        ("host", "[::1]:7733", 200),
    ] {
        let client = server.create_client().with_header(name, value);
        let actual = [
            client.post_json(CORDON_CLUSTER, "{}").await.0,
            client.get_page("/").await.0,
            client.get_page("/metrics").await.0,
        ];
        assert_eq!(actual, [status; 3], "{name}: {value}");
    }
    assert_eq!(server.backend.get_call_count(), 3);
}

#[tokio::test]
async fn proxy_identity_is_rejected_from_another_site_or_a_rebound_host() {
    let settings = "[auth]\nadministrators = ['alice']\nallowed_origins = ['http://portal.example']\n\
                    trusted_proxy.addresses = ['127.0.0.1']";
    let server = StubServer::start(settings).await;

    for (host, origin, fetch_site, status) in [
        ("gate.example", "https://gate.example", None, 200),
        (
            "upstream:7733",
            "https://gate.example",
            Some("same-origin"),
            200,
        ),
        ("localhost:9000", "http://localhost:9000", None, 200),
        ("gate.example", "http://portal.example", None, 200),
        ("gate.example", "https://other.example", None, 403),
        (
            "gate.example",
            "https://other.example",
            Some("cross-site"),
            403,
        ),
        (
            "gate.example",
            "https://gate.example:444",
            Some("same-site"),
            403,
        ),
        (
            "gate.example",
            "http://gate.example",
            Some("cross-site"),
            403,
        ),
        ("gate.example", "null", None, 403),
        (
            "rebound.example:7733",
            "http://rebound.example:7733",
            None,
            403,
        ),
    ] {
        let mut client = server
            .create_client()
            .with_header("x-forwarded-user", "alice")
            .with_header("host", host)
            .with_header("origin", origin);
        if let Some(fetch_site) = fetch_site {
            client = client.with_header("sec-fetch-site", fetch_site);
        }

        let (actual, response) = client.post_json(CORDON_CLUSTER, "{}").await;
        assert_eq!(actual, status, "{origin} to {host}: {response}");
        assert_eq!(client.get_page("/").await.0, 200, "{origin} to {host}");
    }
    assert_eq!(server.backend.get_call_count(), 4);
}

#[tokio::test]
async fn simple_cross_origin_request_reaches_no_handler() {
    let server = StubServer::start("").await;

    for content_type in [
        "text/plain",
        "text/plain; application/json",
        "application/x-www-form-urlencoded",
        "",
    ] {
        let request = server
            .create_client()
            .with_header("content-type", content_type)
            .build_http_request(Method::POST, CORDON_CLUSTER);
        assert_eq!(
            request.body("{}").send().await.unwrap().status(),
            415,
            "{content_type}"
        );
    }

    let preflight = server
        .create_client()
        .build_http_request(Method::OPTIONS, CORDON_CLUSTER)
        .send()
        .await
        .unwrap();
    assert_eq!(preflight.status(), 405);
    assert!(
        !preflight
            .headers()
            .contains_key("access-control-allow-origin")
    );
    assert_eq!(server.backend.get_call_count(), 0);
}

#[tokio::test]
async fn user_header_is_accepted_only_from_the_trusted_proxy() {
    let start_with_proxy = async |proxy_settings: &str| {
        let settings = format!("[auth.trusted_proxy]\n{proxy_settings}");
        StubServer::start(&settings).await.create_client()
    };
    let add_user_headers = |client: Client| {
        client
            .with_header("x-forwarded-user", "alice")
            .with_header("x-groups", "etl, ops")
    };

    let trusted = start_with_proxy("addresses = ['127.0.0.0/8']\ngroups_header = 'x-groups'").await;
    let identity = fetch_identity(&add_user_headers(trusted.clone()))
        .await
        .unwrap();
    assert_eq!(identity.user, "alice");
    assert_eq!(identity.groups, ["etl", "ops"]);

    let without_groups = start_with_proxy("addresses = ['127.0.0.1']").await;
    let identity = fetch_identity(&add_user_headers(without_groups))
        .await
        .unwrap();
    assert!(identity.groups.is_empty());

    let untrusted = start_with_proxy("addresses = ['192.0.2.0/24']").await;

    for (case, client) in [
        ("no user", trusted.clone()),
        (
            "two users",
            add_user_headers(trusted.with_header("x-forwarded-user", "root")),
        ),
        ("untrusted address", add_user_headers(untrusted)),
    ] {
        let code = client.get_status_code(GET_CLUSTER).await;
        assert_eq!(code, Code::Unauthenticated, "{case}");
    }
}

#[tokio::test]
async fn static_files_and_health_are_public_and_metrics_only_if_configured() {
    let settings = "auth.trusted_proxy.addresses = ['127.0.0.1']";
    let client = StubServer::start(settings).await.create_client();

    for (path, expected) in [("/", 200), ("/healthz", 200), ("/metrics", 401)] {
        assert_eq!(client.get_page(path).await.0, expected, "{path}");
    }

    let prometheus = client.with_header("x-forwarded-user", "prometheus");
    assert_eq!(prometheus.get_page("/metrics").await.0, 200);

    let settings = format!("{settings}\ntelemetry.public_metrics = true");
    let client = StubServer::start(&settings).await.create_client();
    assert_eq!(client.get_page("/metrics").await.0, 200);
    assert_eq!(
        client.get_status_code(GET_CLUSTER).await,
        Code::Unauthenticated
    );
}
