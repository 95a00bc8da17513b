"""The pages, in a real Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from bfclkit import compare, save_baseline
from bfclkit.testing import GroundTruth, call_message
from tests.models import FAULT, Model, ids, result_folder
from tests.support import CORPUS, cli, needs_corpus, run

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MARKUP = '</script><!--<script>document.title="ran"</script><img src=x onerror="alert(1)"><i>你好'

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not on PATH")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def visit(browser):
    """Opens a file. Any error, dialog or request for something else fails the test."""
    faults, pages = [], []

    def open_page(path, **options):
        page, address = browser.new_page(offline=True, **options), Path(path).absolute().as_uri()
        page.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
        for event in ("pageerror", "console", "dialog"):
            page.on(event, lambda fault: faults.append(fault))
        page.goto(address)
        pages.append(page)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert faults == []


def listed(page):
    return page.locator(".sample > summary code")


def opened(page, sample_id):
    page.fill("#search", sample_id)
    expect(listed(page).first).to_have_text(sample_id)
    listed(page).first.click()
    expect(page.locator(".panel").first).to_be_visible()
    return page.locator(".panel")


def test_a_runs_page_has_charts_causes_search_filters_and_expected_beside_actual(serve, visit):
    wrong = call_message(("calculate_triangle_area", {"base": 11.0, "height": 5}))
    faults = {0: wrong, 1: "Factorials bore me.", 2: "No.", 3: FAULT}
    results = run(serve(Model(lambda number, _: faults.get(number))), samples=80, first=True)
    page = visit(results["html_report_path"])

    low, high = results["interval"]
    chart = page.locator("td.chart svg").first
    box, whisker = chart.bounding_box(), chart.locator("line").first.evaluate("e => e.getBBox().x")
    assert whisker / box["width"] == pytest.approx(low, abs=0.001)
    expect(page.locator(".tiles")).to_contain_text(f"{low * 100:.1f} to {high * 100:.1f}")

    expect(listed(page)).to_have_count(50)
    page.click("#more")
    expect(listed(page)).to_have_count(80)
    page.select_option("#state", "error")
    expect(listed(page)).to_have_text(["simple_python_3"])
    page.click("[data-cause='No call that can be read']")
    expect(listed(page)).to_have_text(["simple_python_1", "simple_python_2"])
    page.fill("#search", "BORE factorials")
    expect(listed(page)).to_have_text(["simple_python_1"])

    page.click("[data-sample='simple_python_0']")
    expected, actual = (page.locator(f".sides .{side} pre") for side in ("expected", "faulty"))
    expect(expected.last).to_have_text("10")
    expect(actual).to_have_text(["calculate_triangle_area(base=11.0, height=5)", "11.0"])
    assert expected.first.bounding_box()["y"] == actual.first.bounding_box()["y"]


def test_markup_stays_text_in_every_place(serve, visit):
    hostile = [MARKUP + "\ud800", call_message((MARKUP, {MARKUP: MARKUP}))]
    server = serve(Model(lambda number, times: hostile[number]))
    results = run(server, samples=2, first=True, model_name=MARKUP)
    comparison = compare(result_folder("base"), results)
    for path in (results["html_report_path"], comparison.to_html("comparison.html")):
        page = visit(path)
        expect(page.locator("h1")).to_contain_text(MARKUP)
        for name in ids("simple_python", range(2)):
            expect(opened(page, name).last.locator(".part pre").last).to_contain_text(MARKUP)
        assert (page.locator("img, i").count(), page.title() == "ran") == (0, False)
    for shown in (results, comparison):
        page.set_content(shown._repr_html_())
        expect(page.locator("body")).to_contain_text(MARKUP)
        assert (page.locator("img, i, script").count(), page.locator("table svg").count() > 0) == (
            0,
            True,
        )


def test_a_conversation_is_whole_and_a_flip_shows_both_outcomes(serve, visit):
    results = run(GroundTruth("multi_turn_base"), "multi_turn_base", 1, first=True)
    panel = opened(visit(results["html_report_path"]), "multi_turn_base_0")
    counts = [panel.locator(f".part.{role}").count() for role in ("user", "call", "tool")]
    assert counts == [4, 10, 10]

    model = Model(lambda number, times: "No." if (number, times) == (1, 1) else None)
    page = visit(run(serve(model), first=True, repeats=3)["html_report_path"])
    page.select_option("#state", "flips")
    expect(listed(page)).to_have_text(["simple_python_1"])
    assert sorted(opened(page, "simple_python_1").locator("h3 .tag").all_inner_texts()) == [
        "correct",
        "wrong",
    ]


def test_it_follows_the_theme_and_fits_a_phone(visit):
    path = run(GroundTruth("non_live"), "non_live", 2)["html_report_path"]

    def is_dark(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0]) < 128

    for scheme in ("light", "dark"):
        page = visit(path, color_scheme=scheme, viewport={"width": 375, "height": 700})
        assert is_dark(page) == (scheme == "dark")
        page.click("#theme")
        assert is_dark(page) != (scheme == "dark")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375


def test_a_comparisons_page_shows_both_answers_to_what_changed(visit):
    a = result_folder("a", ["simple_python_0"], rows=slice(40))
    b = result_folder("b", ids("simple_python", range(1, 11)), ["simple_python_20"], rows=slice(40))
    assert cli("compare", a, b, "--html", "pair.html").status == 0
    page = visit("pair.html")
    expect(page.locator(".notice.bad")).to_contain_text("10 regressed and 1 fixed")
    expect(page.locator("#state option")).to_have_text(
        ["Every outcome", "regressed (10)", "fixed (1)", "error (1)", "correct (28)"]
    )
    expect(opened(page, "simple_python_1").locator("h3")).to_have_text(
        ["A: a correct", "B: b wrong"]
    )

    page = visit(compare(save_baseline(a, "base.json"), b, a).to_html("three.html"))
    expect(opened(page, "simple_python_1").locator("h3")).to_have_text(
        ["a correct", "b wrong", "a correct"]
    )


@needs_corpus
def test_the_page_of_a_real_submission_with_malformed_rows_holds_every_sample(visit):
    report = Path(cli("report", CORPUS / "airev-0.8b").out.strip())
    page = visit(report.with_name(f"{report.stem}.html"))
    expect(page.locator("#count")).to_have_text("4,696 of 4,696 samples")
    expect(opened(page, "multi_turn_base_199")).to_contain_text("Expected")
