"""Checks every view of the console with axe-core, in both colour schemes and in a mobile viewport."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support import acquire_install_lock, get_cache_directory
from web_support import open_dialog, open_view, start_with_tokens

AXE_VERSION = "4.14.2"
AXE_SCRIPT = """async () => {
  const { violations } = await axe.run({ resultTypes: ["violations"] });
  return violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .flatMap(({ id, nodes }) => nodes.map(({ html, failureSummary }) => `${id}: ${html}: ${failureSummary}`));
}"""


@pytest.fixture(scope="module")
def axe_source():
    prefix = get_cache_directory() / f"axe-core-{AXE_VERSION}"
    script = prefix / "node_modules/axe-core/axe.min.js"
    with acquire_install_lock("axe-core"):
        if not script.exists():
            subprocess.run(["npm", "install", "--silent", "--prefix", prefix, f"axe-core@{AXE_VERSION}"], check=True)
    return script.read_text()


def list_routes(fleet):
    return {
        "overview": "",
        "search": "text=e",
        "queues": "",
        "queue": "path=root.analytics",
        "queue-history": "",
        "user": "name=alice",
        "usage": "",
        "jobs": "",
        "job": f"id={fleet.job_ids['backfill']}",
        "clusters": "",
        "cluster": "id=east",
        "policies": "",
        "policy": "queue=root.etl",
    }


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 375)])
def test_every_view_is_accessible_and_fits_the_viewport(open_page, fleet, axe_source, scheme, width):
    """SCHEDGATE_SCREENSHOTS is an optional output directory for screenshots."""
    page = open_page(color_scheme=scheme, viewport={"width": width, "height": 640})
    open_view(page, fleet, "unknown")
    page.evaluate(axe_source)
    routes = list_routes(fleet)
    assert set(routes) == set(page.evaluate("import('./web/views/index.js').then(({ VIEWS }) => [...VIEWS.keys()])"))

    violations = page.evaluate(AXE_SCRIPT)
    for view, query in routes.items():
        previous_heading = page.locator("h1").element_handle()
        page.evaluate("hash => { location.hash = hash; }", f"#/{view}?{query}")
        previous_heading.wait_for_element_state("hidden")
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        if output_directory := os.environ.get("SCHEDGATE_SCREENSHOTS"):
            page.screenshot(path=Path(output_directory, f"{view}-{scheme}-{width}.png"), full_page=True)

        expect(page.get_by_role("alert")).to_have_count(0)
        assert not re.search(r"undefined|NaN|null|\[object", page.locator("main").inner_text()), view
        overflows = "elements => elements.some((element) => element.scrollWidth > element.clientWidth)"
        assert not page.locator("html, .table:visible").evaluate_all(overflows), view
        violations += [f"{view}: {violation}" for violation in page.evaluate(AXE_SCRIPT)]

    open_dialog(page.locator("main"), "Roll back")
    violations += page.evaluate(AXE_SCRIPT)
    assert not violations, "\n".join(violations)

    red_channel = page.locator("html").evaluate(r"root => getComputedStyle(root).backgroundColor.match(/\d+/)[0]")
    assert (int(red_channel) < 128) == (scheme == "dark")


def test_sign_in_form_is_accessible(page, start_gateway, axe_source, tmp_path):
    gateway, _ = start_with_tokens(start_gateway, tmp_path)
    open_view(page, gateway)
    expect(page.get_by_label("Token")).to_be_focused()
    page.evaluate(axe_source)

    for scheme in ["light", "dark"]:
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(AXE_SCRIPT) == [], scheme
