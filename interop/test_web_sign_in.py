"""Tests each kind of sign-in to the console, and that no other site can trigger an action under it."""

import base64
import json
import time
from dataclasses import dataclass, field

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from playwright.sync_api import expect

from gateway import Gateway
from support import Process, is_listening
from web_sites import BLANK_PAGE, BlankPageHandler, CookieProxy, LoopbackServer
from web_support import (
    CLUSTERS,
    build_task_job,
    confirm_action,
    open_dialog,
    open_view,
    run_credentials_command,
    start_with_tokens,
)

CORDON_PATH = "/schedgate.v1.ClusterService/CordonCluster"
ISSUER = "https://id.example"
PROXY_SETTINGS = {"auth": {"administrators": ["alice"], "trusted_proxy": {"addresses": ["127.0.0.1"]}}}

# Sends a cordon with each request mode of `fetch`, and returns once each request has a response or has failed.
SEND_REQUESTS_SCRIPT = """async (url) => {
    const body = '{"id": "east"}';
    const options = { method: "POST", credentials: "include", body };
    await Promise.allSettled([
        fetch(url, { ...options, headers: { "Content-Type": "application/json" } }),
        fetch(url, { ...options, mode: "no-cors", headers: { "Content-Type": "text/plain; application/json" } }),
        fetch(url, { ...options, mode: "no-cors", body: new Blob([body], { type: "application/json" }) }),
        fetch(`${url}?encoding=json&message=${body}`, { credentials: "include", mode: "no-cors" }),
    ]);
}"""
SUBMIT_FORM_SCRIPT = """(action) => {
    const form = Object.assign(document.createElement("form"), { action, method: "post", enctype: "text/plain" });
    form.append(Object.assign(document.createElement("input"), { name: '{"id": "east", "reason": "', value: '"}' }));
    document.body.append(form);
    form.submit();
}"""
LOAD_FRAME_SCRIPT = """(src) => new Promise((onload) => {
    document.body.append(Object.assign(document.createElement("iframe"), { src, onload }));
})"""


@dataclass
class SignIn:
    """The origin and credentials with which a browser signs in to a gateway as the administrator alice."""

    origin: str
    token: str = ""
    context_options: dict = field(default_factory=dict)
    identity: str = "Signed in as alice administrator"


def encode_base64url(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def enter_token(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


@pytest.fixture
def no_authentication(start_gateway):
    return SignIn(f"http://{start_gateway(CLUSTERS).address}", identity="No authentication")


@pytest.fixture
def issued_token(start_gateway, tmp_path):
    gateway, tokens = start_with_tokens(start_gateway, tmp_path)
    return SignIn(f"http://{gateway.address}", tokens["root"], identity="Signed in as root administrator")


@pytest.fixture
def jwt(start_gateway, tmp_path):
    key = Ed25519PrivateKey.generate()
    jwk = {"kty": "OKP", "crv": "Ed25519", "x": encode_base64url(key.public_key().public_bytes_raw())}
    (tmp_path / "keys.json").write_text(json.dumps({"keys": [jwk]}))

    claims = {"iss": ISSUER, "aud": "schedgate", "sub": "alice", "groups": ["ops"], "exp": int(time.time()) + 3600}
    message = ".".join(encode_base64url(json.dumps(part).encode()) for part in [{"alg": "EdDSA"}, claims])
    token = f"{message}.{encode_base64url(key.sign(message.encode()))}"

    jwt_settings = {"issuer": ISSUER, "audience": "schedgate", "jwks": str(tmp_path / "keys.json")}
    settings = {"auth": {"jwt": jwt_settings, "administrators": ["@ops"]}}
    gateway = start_gateway(CLUSTERS, settings=settings, headers={"Authorization": f"Bearer {token}"})
    return SignIn(f"http://{gateway.address}", token)


@pytest.fixture
def client_certificate(tmp_path, request):
    run_credentials_command(tmp_path, "init")
    pem = run_credentials_command(tmp_path, "certify", "alice").encode()
    server_pem = str(tmp_path / "server.pem")
    tls_settings = {"certificate": server_pem, "key": server_pem, "client_ca": str(tmp_path / "ca.pem")}

    gateway = Gateway(tmp_path, CLUSTERS, settings={"tls": tls_settings, "auth": {"administrators": ["alice"]}})
    request.addfinalizer(gateway.kill)
    Process.start(gateway)
    gateway.wait_until(lambda: is_listening(gateway.port))

    origin = f"https://{gateway.address}"
    certificates = [{"origin": origin, "cert": pem, "key": pem}]
    return SignIn(origin, context_options={"ignore_https_errors": True, "client_certificates": certificates})


@pytest.fixture
def trusted_proxy(start_gateway):
    gateway = start_gateway(CLUSTERS, settings=PROXY_SETTINGS, headers={"x-forwarded-user": "alice"})
    cookie = {"name": "user", "value": "alice", "domain": "127.0.0.1", "path": "/"}
    with CookieProxy(gateway.address) as proxy:
        yield SignIn(proxy.origin, context_options={"storage_state": {"cookies": [cookie]}})


@pytest.mark.parametrize("kind", ["no_authentication", "issued_token", "jwt", "client_certificate", "trusted_proxy"])
def test_signed_in_user_can_act_and_another_site_cannot(browser, request, kind):
    sign_in = request.getfixturevalue(kind)
    cluster_url = f"{sign_in.origin}/#/cluster?id=east"

    with browser.new_context(**sign_in.context_options) as context, LoopbackServer(BlankPageHandler) as other_site:
        page = context.new_page()
        page.goto(cluster_url)
        if sign_in.token:
            enter_token(page, sign_in.token)
        expect(page.locator("#identity")).to_have_text(sign_in.identity)

        # The other site differs only in its port, so the browser sends the proxy's cookie with its requests.
        page.goto(other_site.origin)
        page.evaluate(SEND_REQUESTS_SCRIPT, sign_in.origin + CORDON_PATH)
        with page.expect_console_message(lambda message: "frame-ancestors" in message.text):
            page.evaluate(LOAD_FRAME_SCRIPT, cluster_url)
        page.evaluate(SUBMIT_FORM_SCRIPT, sign_in.origin + CORDON_PATH)
        expect(page.locator("body")).to_contain_text("cross-origin requests are not allowed")

        page.goto(cluster_url)
        expect(page.locator(".heading .badge")).to_have_text("active")
        confirm_action(open_dialog(page, "Cordon"), "Cordoned east")


@pytest.mark.parametrize("settings", [{}, PROXY_SETTINGS], ids=["no_authentication", "trusted_proxy"])
def test_page_cannot_act_after_dns_rebinding(browser, start_gateway, settings):
    """Chromium resolves the name to loopback. The route supplies the page that its first address would have served."""
    headers = {"x-forwarded-user": "alice", "content-type": "application/json"}
    gateway = start_gateway(CLUSTERS, settings=settings, headers=headers)
    page_url = f"http://rebound.localhost:{gateway.port}/page"

    with browser.new_context() as context:
        page = context.new_page()
        page.route(page_url, lambda route: route.fulfill(content_type="text/html", body=BLANK_PAGE))
        page.goto(page_url)
        options = {"method": "POST", "headers": headers, "body": '{"id": "east"}'}
        status = page.evaluate("async (call) => (await fetch(...call)).status", [CORDON_PATH, options])

    assert status == 403
    assert gateway.get_cluster("east")["state"] == "CLUSTER_STATE_ACTIVE"


def test_token_is_checked_stored_only_in_the_tab_and_removed_on_sign_out(page, start_gateway, tmp_path):
    gateway, tokens = start_with_tokens(start_gateway, tmp_path)
    job_id = gateway.submit_job(build_task_job("payroll", "alice", "default", task={"command": ["hunter2"]}))
    open_view(page, gateway, f"job?id={job_id}")
    expect(page.get_by_label("Token")).to_be_focused()

    enter_token(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("token")

    enter_token(page, f" {tokens['alice']} ")
    expect(page.locator("#identity")).to_have_text("Signed in as alice")
    page.reload()
    expect(page.locator("#definition")).to_contain_text("hunter2")
    assert tokens["alice"] not in page.url + str(page.context.storage_state())

    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    expect(page.locator("#identity")).to_be_empty()
    assert "payroll" not in page.content()
    assert page.evaluate("sessionStorage.length") == 0

    enter_token(page, tokens["bob"])
    expect(page.locator("#identity")).to_have_text("Signed in as bob")
    expect(page.locator("#definition")).to_contain_text("hidden")


def test_browser_without_client_certificate_shows_the_sign_in_form(open_page, client_certificate):
    page = open_page(ignore_https_errors=True)
    page.goto(client_certificate.origin)
    expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
