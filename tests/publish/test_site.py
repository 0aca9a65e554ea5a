"""The built site, and its labs in a real browser."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from playwright.sync_api import sync_playwright

import circuitbook
from circuitbook.analysis.batches import predict
from circuitbook.interventions import (
    BlockEdge,
    ForceAttention,
    Freeze,
    PatchKeyValue,
    RemoveAttention,
    attn,
)
from circuitbook.notebook.paths import ROOT
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, OUTPUTS
from helpers import require_program

pytestmark = pytest.mark.slow
PHONE = {"width": 360, "height": 740}
QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
LOGITS = """([seed, tokens, edits]) => {
  const model = unpack(LAB_DATA.model ?? LAB_DATA.models.find((each) => each.seed === seed));
  for (const edit of edits) {
    for (const run of ["donor", "clean"]) edit[run] &&= new Run(model, edit[run]);
  }
  return new Run(model, tokens, edits).logits.map((row) => [...row]);
}"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """From plain Jupyter Book. CIRCUITBOOK_SITE names a built site to use instead."""
    if built := os.environ.get("CIRCUITBOOK_SITE"):
        return Path(built).resolve()
    out = tmp_path_factory.mktemp("my site")
    program = Path(sys.executable).with_name("jupyter-book")
    subprocess.run([program, "build", ROOT, "--path-output", out, "-W", "-q"], check=True)
    return out / "_build" / "html"


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def lab(browser, site):
    """Opens a lab at phone width. Any script error or network request fails the test."""
    page, problems = browser.new_page(viewport=PHONE), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda r: r.url.startswith(("file:", "data:")) or problems.append(r.url))

    def visit(name):
        page.goto((site / "book" / "lab" / f"{name}.html").as_uri())
        page.wait_for_selector("#lab")
        return page

    yield visit
    page.close()
    assert problems == []


def test_the_site_has_working_links_alt_text_and_nothing_remote(site):
    pages = list((site / "book").rglob("*.html"))
    assert len(pages) > 10
    for page in pages:
        text = page.read_text("utf-8")
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', text)
        assert all(re.search(r'alt="[^"]{40}', image) for image in re.findall("<img[^>]*>", text))
        for target, anchor in re.findall(r"<a href='([^'#]+)#(\w+)'", text):
            assert f"id='{anchor}'" in (page.parent / target).read_text("utf-8")


def test_the_reference_has_every_public_name(site):
    text = (site / "book" / "guide" / "api.html").read_text("utf-8")
    entries = set(re.findall(r'id="circuitbook[\w.]*\.(\w+)"', text))
    for module in (circuitbook, circuitbook.interventions, circuitbook.notebook, circuitbook.tasks):
        assert {name for name in module.__all__ if not name.isupper()} <= entries


@pytest.mark.parametrize("name", ["digits", "sorting"])
def test_a_lab_adds_under_4_mb_and_fits_a_phone(name, site, lab):
    page = lab(name)
    files = re.findall(r'"[./]*(_static/lab/[^"?]+)', page.content())
    assert 1e6 < sum((site / file).stat().st_size for file in files) < 4e6
    for preset in page.locator("#presets button").all():
        preset.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert page.locator("[aria-invalid]").count() == 0


def assert_same_logits(page, model, tokens, ours, theirs):
    found = torch.tensor(page.evaluate(LOGITS, [model.seed, tokens[0].tolist(), theirs]))
    torch.testing.assert_close(found.double(), model(tokens, ours)[0], atol=1e-3, rtol=0)


def test_digit_logits_are_pythons(lab):
    page, model, rng = lab("digits"), circuitbook.load("digits/main"), np.random.default_rng(0)
    for tokens, donor in model.task.fresh(10).inputs.view(5, 2, 1, -1):
        source, target = sorted(rng.choice(D_ONES + 1, 2, replace=False).tolist())
        layers = sorted(rng.choice(model.config.n_layers, 3, replace=False).tolist())
        cut = {"source": source, "targets": [target, OUTPUTS[0]], "layers": layers}
        patch = {"source": D_ONES, "targets": list(OUTPUTS), "layers": layers}
        ours = [BlockEdge(**cut), PatchKeyValue(**patch, donor=donor)]
        theirs = [
            cut | {"kind": "BlockEdge"},
            patch | {"kind": "PatchKeyValue", "donor": donor[0].tolist()},
        ]
        for chosen in (slice(0), slice(1), slice(1, 2), slice(2)):
            assert_same_logits(page, model, tokens, ours[chosen], theirs[chosen])


def test_sorter_logits_are_pythons(lab):
    page, rng = lab("sorting"), np.random.default_rng(0)
    for length in (1, 5, 16, 96):
        model = circuitbook.load("sorting/main", int(rng.integers(48)))
        tokens = model.task.replace(length=length).fresh(1).inputs
        query, key = length + int(rng.integers(length)), int(rng.integers(length))
        ours = [ForceAttention(layer, [query], torch.tensor([[key]])) for layer in (0, 1)]
        theirs = [
            {"kind": "ForceAttention", "layer": i, "query": query, "key": key} for i in (0, 1)
        ]
        freeze = {"kind": "Freeze", "layer": 1, "clean": tokens[0].tolist()}
        for case in [
            ([], []),
            ([RemoveAttention(1)], [{"kind": "RemoveAttention", "layer": 1}]),
            (ours[:1], theirs[:1]),
            (ours[1:], theirs[1:]),
            ([ours[0], Freeze(attn(1))], [theirs[0], freeze]),
        ]:
            assert_same_logits(page, model, tokens, *case)


def test_the_digit_presets_show_the_papers_point(lab):
    page = lab("digits")
    readings = page.locator("#queries tr", has_text="probe").locator("td").all_inner_texts()
    model, probe = circuitbook.load("digits/main"), page.evaluate("LAB_DATA.probe")
    tokens = digits.encode(np.array([[917, 7, 1], [212, 7, 1]])).inputs
    states = model.run(tokens, record=["resid_post"])["resid_post", probe["layer"]][:, D_ONES]
    source, donor = states.numpy() @ probe["weights"] + probe["bias"]
    assert list(map(float, readings)) == pytest.approx([source, donor], abs=0.51)
    assert source > donor
    assert "05, the source’s answer" in page.inner_text("#answer")
    for preset, text in (("Another B", "05, the source’s"), ("Another D", "00, the donor’s")):
        page.get_by_role("button", name=preset, exact=True).click()
        assert text in page.inner_text("#answer")


def test_edges_are_cut_by_keyboard_and_by_mouse(lab):
    page, model = lab("digits"), circuitbook.load("digits/main")
    page.get_by_role("button", name="No intervention").press("Enter")
    page.focus("#head")
    for key in ["Tab", *["ArrowRight"] * model.config.n_layers, "Space"]:
        page.keyboard.press(key)
    cut = BlockEdge(D_ONES, OUTPUTS, range(model.config.n_layers))
    prompt = digits.encode(digits.parse_prompt("N917 B7 D1")).prompts
    tokens = torch.cat([prompt, model.generate(prompt, 2, [cut])[:, :1]], 1)
    chance, token = model(tokens, [cut])[0, -1].softmax(-1).max(0)
    assert page.locator(".chance").nth(3).inner_text() == f"{token} {chance:.1%}"
    assert "With 12 cuts," in page.inner_text("#answer")
    assert page.evaluate("document.activeElement.ariaPressed") == "true"

    page.click("#mend")
    page.locator(".edge").last.click()
    assert "With 1 cut," in page.inner_text("#answer")


def steps_right(page):
    return [int(text.split()[0]) for text in page.locator("[id^=score-]").all_inner_texts()]


def test_the_sorting_lab_opens_on_the_papers_point_and_scores_as_python_does(lab):
    page = lab("sorting")
    single, two = steps_right(page)
    assert single < two

    before, points = page.input_value("#seed-two-stage"), page.locator("circle.point").all()
    max(points, key=lambda point: float(point.get_attribute("cx"))).click()
    assert page.input_value("#seed-two-stage") != before
    page.fill("#length", "40")
    page.press("#length", "Enter")
    page.select_option("#experiment", "off")
    values = list(map(int, page.input_value("#list").split()))
    assert len(values) == 40
    for kind, shown in zip(("single-stage", "two-stage"), steps_right(page), strict=True):
        model = circuitbook.load("sorting/main", int(page.input_value(f"#seed-{kind}")))
        examples = model.task.encode(values)
        assert shown == (predict(model, examples, [RemoveAttention(1)]) == examples.targets).sum()


def test_a_hijack_in_the_page_is_pythons(lab):
    page = lab("sorting")
    page.fill("#list", "70 5 33 90 12 48")
    page.select_option("#experiment", "hijack-second")
    assert page.locator("[aria-invalid]").count() == 0  # the new list got a new aim
    page.fill("#after", "12")
    page.fill("#decoy", "70")
    model = circuitbook.load("sorting/main", int(page.input_value("#seed-two-stage")))
    examples = model.task.encode([70, 5, 33, 90, 12, 48])
    written = predict(model, examples, [ForceAttention(1, [8], torch.tensor([[0]]))])[0, 2]
    assert f"After 12 it writes {written}," in page.inner_text("#score-two-stage")


def test_input_as_people_type_it(lab):
    page, seen = lab("sorting"), set()
    for typed in ("9 3 4 5", " [9, 3,4 , 5] ", "9;3-5", "09\r\n3 - 5\r\n", "９ 3..5"):
        page.fill("#list", typed)
        assert page.locator("[aria-invalid]").count() == 0
        seen.add(page.inner_text("#written-two-stage"))
    assert len(seen) == 1
    page = lab("digits")
    for typed in (" 0255 ", "2.55E2", "+255"):
        page.fill("#source-n", typed)
        assert (
            page.locator("#queries tr", has_text="Quotient").locator("td").first.inner_text()
            == "36"
        )


MISTAKES = {
    "digits": [
        ("source-n", "1000", "N must be a whole number from 0 to 999"),
        ("source-n", "", "N must be"),
        ("source-b", "2.5", "B must be"),
        ("donor-d", "9", "from 0 to 3 for 212 in base 7"),
        ("donor-n", "<img src=x>", "“<img src=x>”"),
    ],
    "sorting": [
        ("list", "4 4", "appears twice"),
        ("list", "0-99999999999", "past the largest value"),
        ("list", "3 -5", "negative"),
        ("list", " ", "at least one value"),
        ("list", "<b>1</b>", "“<b>1</b>”"),
    ],
}


@pytest.mark.parametrize("name", MISTAKES)
def test_bad_input_gets_a_message_beside_its_field_and_stays_text(name, lab):
    page = lab(name)
    for field, typed, cause in MISTAKES[name]:
        page.locator("#presets button").first.click()
        page.fill(f"#{field}", typed)
        message = page.locator("#" + page.get_attribute(f"#{field}", "aria-describedby"))
        assert cause in message.inner_text()
        assert message.locator("*").count() == 0
        assert page.locator(".result:not([inert])").count() == 0
        assert page.input_value(f"#{field}") == typed
