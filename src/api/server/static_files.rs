//! Serves the web page from the files of `web/`, which are embedded in the binary.
//!
//! The files contain no data, so they need no authentication. The page calls the JSON API with its user's credential.

use std::path::Path;

use axum::{
    Router,
    response::{IntoResponse, Response},
    routing::get,
};
use http::{HeaderName, StatusCode, header};
use rust_embed::Embed;

const INDEX_FILE: &str = "index.html";

/// Permits only same-origin resources, and forbids converting any string to markup or script.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(Embed)]
#[folder = "web"]
#[include = "*.LICENSE"]
#[include = "*.css"]
#[include = "*.html"]
#[include = "*.js"]
#[include = "*.svg"]
#[exclude = "node_modules/*"]
#[exclude = "*.config.js"]
struct WebAssets;

/// Routes `/` to the index file, and `/web/PATH` to each other file.
pub fn build_static_file_router() -> Router {
    let mut router = Router::new().fallback(async || build_not_found_response());

    for file_path in WebAssets::iter() {
        let route = if file_path == INDEX_FILE {
            "/".to_owned()
        } else {
            format!("/web/{file_path}")
        };
        router = router.route(
            &route,
            get(move || async move { build_file_response(&file_path) }),
        );
    }
    router
}

fn build_file_response(file_path: &str) -> Response {
    match WebAssets::get(file_path) {
        Some(file) => (build_headers(get_content_type(file_path)), file.data).into_response(),
        None => build_not_found_response(),
    }
}

fn build_not_found_response() -> Response {
    let body = "There is no such page. The web page is at /.\n";
    (StatusCode::NOT_FOUND, build_headers("text/plain"), body).into_response()
}

fn get_content_type(file_path: &str) -> &'static str {
    let extension = Path::new(file_path).extension().unwrap_or_default();
    match extension.to_str() {
        Some("LICENSE") => "text/plain; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/octet-stream",
    }
}

fn build_headers(content_type: &'static str) -> [(HeaderName, &'static str); 5] {
    [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        // After an upgrade, the browser must not combine cached modules with new ones.
        (header::CACHE_CONTROL, "no-cache"),
    ]
}
