"""The built site, in real browsers."""

import json
import re
import shutil
import subprocess
import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread
from types import SimpleNamespace
from urllib.parse import quote, unquote

import pytest
import yaml
from bs4 import BeautifulSoup
from IPython.core.inputtransformer2 import TransformerManager
from playwright.sync_api import expect
from sphinx.errors import ConfigError

import circuitbook
from chapter_pages import repository
from circuitbook.notebook import style
from circuitbook.notebook.paths import BOOK, ROOT, published_chapters
from circuitbook.notebook.sources import read_notebook
from circuitbook.publish import scorecard

pytestmark = pytest.mark.slow


def test_the_site_has_working_links_alt_text_and_nothing_remote(pages):
    assert len(pages) > 40
    ids = {path: {each["id"] for each in page.select("[id]")} for path, page in pages.items()}
    for path, page in pages.items():
        assert not page.select("script[src*='//'], link[href*='//'], img[src^=http]")
        assert all(len(image["alt"]) >= 40 for image in page.select("img"))
        for link in page.select(".bd-article a[href]:not([href^=http])"):
            file, _, anchor = link["href"].partition("#")
            target = (path.parent / file.partition("?")[0]).resolve() if file else path
            assert target.is_file(), (path.name, link)
            assert not anchor or unquote(anchor) in ids[target], (path.name, link)


def test_the_reference_has_every_public_name(site):
    text = (site / "book" / "guide" / "api.html").read_text("utf-8")
    entries = set(re.findall(r'id="circuitbook[\w.]*\.(\w+)"', text))
    for module in (circuitbook, circuitbook.interventions, circuitbook.notebook, circuitbook.tasks):
        assert {name for name in module.__all__ if not name.isupper()} <= entries


def test_each_chapter_links_back_and_shows_its_command(site, pages):
    for chapter in published_chapters():
        page = pages[site / "book" / f"{chapter}.html"]
        links = page.select_one(".chapter-links").text
        assert f"circuitbook run {chapter}" in links
        assert "Colab" not in links
        for card in page.select(".verdict"):
            assert card.select(".leads a")[-1]["href"] == f"../scorecard.html#{card['id']}"


def test_a_terms_first_use_on_a_page_links_to_the_glossary(site, pages):
    terms = pages[site / "book" / "digits" / "patch_route.html"].select("a.term")
    targets = [term["href"].partition("#")[2] for term in terms]
    assert {"term-residual-stream", "term-probe", "term-donor"} <= set(targets)
    assert len(targets) == len(set(targets))


def test_an_everyday_word_is_linked_only_where_it_is_introduced(site, pages):
    for page in pages.values():
        for link in page.select("a.term[href$=term-place], a.term[href$=term-gap]"):
            assert link.parent.name == "em"
    assert pages[site / "book" / "digits" / "setup.html"].select("a[href$=term-place]")


def test_mathematics_is_typeset_and_each_figure_is_a_numbered_vector_with_its_data(site, pages):
    assert pages[site / "book" / "digits" / "probes.html"].select("math msup")
    numbers = []
    for path, page in pages.items():
        assert not [p for p in page.select(".bd-article p") if re.search(r"\\[a-z]{3}", p.text)]
        for figure in page.select("figure[id]"):
            numbers.append(re.match(r"\s*Figure (L?\d+\.\d+)\.", figure.figcaption.text)[1])
            assert all(
                (path.parent / each["src"]).read_text("utf-8")[:4] == "<svg"
                for each in figure("img")
            )
            assert figure.select_one("a[download$='.svg']")
            for link in figure.select("a[download$='.csv']"):
                table = (path.parent / link["href"]).read_text("utf-8")
                assert len(table.splitlines()) > 1 and not re.search(r"[A-Z]\w+\(\w+=", table)
    assert len(numbers) == len(set(numbers)) > 80


def test_the_main_figure_has_its_caption_in_both_places(site, pages):
    for chapter in published_chapters():
        page = pages[site / "book" / f"{chapter}.html"]
        for again in page.select("figure.result:not([id])"):
            first = page.select_one("figure[id]").figcaption.text
            assert again.figcaption.text.replace(", again.", ".", 1) == first, chapter
    assert pages[site / "book/digits/patch_route.html"].select("figure.result:not([id])")


def test_the_front_page_gives_verdicts_as_they_stand(site, pages):
    results = {result.id: result for result in scorecard.results(BOOK)}
    article = pages[site / "book" / "index.html"].select_one(".bd-article")
    mentions = {link["href"].partition("#")[2]: link for link in article.select(".mention")}
    assert "X09" in mentions
    for id, link in mentions.items():
        assert link.text == " ".join([id, results[id].word(), *results[id].marks])
    assert "miss" not in article.select_one("p:has(a[href*=steering])").text


def test_the_front_page_is_short_and_has_a_picture_for_each_paper(site, pages):
    article = pages[site / "book" / "index.html"].select_one(".bd-article")
    assert len(article.text.split()) < 500
    assert len(article.select(".picture")) == 2


def test_a_thumbnail_leads_to_the_very_figure(site, pages):
    link = pages[site / "book" / "gallery.html"].select_one("#sorting-figure-26 a")
    file, anchor = link["href"].split("#")
    assert "Figures 25 to 27" in pages[site / "book" / file].find(id=anchor).figcaption.text


HIDDEN = """() => [...document.querySelectorAll(".bd-article :is(pre, table)")]
  .filter((each) => each.scrollWidth > each.clientWidth + 2
    || each.getBoundingClientRect().right > innerWidth)
  .map((each) => each.textContent.slice(0, 80))"""


def test_a_chapters_first_screen_has_its_result_and_nothing_is_cut_off(visit, pages, site):
    for path in pages:
        page = visit(name := path.relative_to(site).with_suffix("").as_posix(), wide=True)
        if name.removeprefix("book/") in published_chapters():
            assert "?" in page.inner_text(".byline + p > strong")
            answer, figure = (
                page.locator(s).first.bounding_box() for s in (".answer", "figure img")
            )
            assert answer["y"] < figure["y"] < 900 - figure["height"], name
            assert figure["width"] > answer["width"] + 100
            expect(page.locator("figcaption").first).to_be_in_viewport()
            assert page.locator(".tag_parameters pre").is_hidden()
            page.evaluate("document.querySelector('#unfold').click()")
            assert page.locator(".bd-article pre:not(:visible)").count() == 0, name
        assert page.evaluate(HIDDEN) == [], name


def test_a_dark_page_shows_the_dark_figures(visit):
    page = visit("book/sorting/setup")
    page.evaluate("document.documentElement.dataset.theme = 'dark'")
    shown = page.locator("#figure-learning img:visible")
    assert shown.get_attribute("src").endswith("learning.dark.svg")


def test_no_page_raises_an_error_or_scrolls_sideways_on_a_phone(site, visit):
    for path in (site / "book").rglob("*.html"):
        page = visit(path.relative_to(site).with_suffix(""))
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, path.name


@pytest.mark.parametrize(
    ("link", "file"),
    [
        (".download-page", "_sources/book/sorting/setup.ipynb"),
        ("#figure-learning a:text-is('SVG')", "book/sorting/setup-figures/learning.svg"),
        ("#figure-learning a:text-is('data')", "book/sorting/setup-figures/learning.csv"),
    ],
)
def test_a_download_is_saved_from_a_file_url(link, file, site, visit, downloads):
    page = visit("book/sorting/setup")
    wanted = (BOOK / "sorting/setup.ipynb" if file.endswith("ipynb") else site / file).read_bytes()
    page.click(link)
    for _ in range(60):  # Firefox does not tell Playwright of a download
        page.wait_for_timeout(500)
        if wanted in [file.read_bytes() for file in downloads.iterdir()]:
            return
    pytest.fail("Nothing was saved")


@pytest.mark.parametrize("name", ["index", "sorting/two_algorithms"])
def test_on_a_phone_a_chart_is_legible_and_says_that_it_scrolls(visit, name):
    page = visit(f"book/{name}")
    for chart in page.locator(".chart:visible").all():
        scale = chart.locator("img:visible").bounding_box()["width"] / (72 * style.WIDTH)
        assert 9.5 * scale >= 9  # a legend's letters, in pixels
    expect(page.locator(".scroll-note:visible + .chart")).to_have_count(
        page.locator(".chart:visible").count()
    )
    assert page.locator(".chart:visible").count() >= 2


def test_on_a_phone_figures_enlarge_drawers_close_and_tables_show_every_column(visit):
    page = visit("book/sorting/setup")
    page.click("#figure-learning img:visible")
    assert page.locator("dialog img").bounding_box()["width"] > 700
    page.get_by_role("button", name="Close").click()
    expect(page.locator("dialog")).to_have_count(0)

    page = visit("book/digits/circuit")
    page.check("#unfold")
    expect(page.locator(".scroll-note + table.dataframe").first).to_have_class(
        re.compile("more-to")
    )
    page = visit("book/sorting/coins")
    page.locator(".primary-toggle:visible").click()
    expect(page.locator(".bd-sidebar-primary :focus")).to_have_count(1)  # which may scroll it
    expect(page.locator(".bd-sidebar-primary a.current")).to_be_in_viewport()

    page = visit("book/guide/departures")
    box = page.locator("table td:last-child").first.bounding_box()
    assert box["x"] + box["width"] <= 375
    page.locator(".secondary-toggle:visible").click()
    page.locator(".bd-sidebar-secondary a").last.click()
    expect(page.locator(".bd-sidebar-secondary")).not_to_be_in_viewport()


FIRST_RESULTS = {
    "rerun": ["guide/rerunning.html"],
    "re-run": ["guide/rerunning.html"],
    "other seeds": ["guide/rerunning.html"],
    "download notebook": ["guide/rerunning.html"],
    "download a notebook": ["guide/rerunning.html"],
    "papermill parameter": ["guide/rerunning.html"],
    "install": ["guide/package.html"],
    "license": ["guide/publishing.html"],
    "early_type": ["beyond/early_type.html"],
    "residual stream": ["guide/glossary.html#term-residual-stream"],
    "S14": ["sorting/hints.html#S14"],
    "appendix 17": ["sorting/mlp1_only.html"],
    "Figure 26": ["sorting/split_hints.html#figure-slices"],
    "fig. 30": ["sorting/value_and_gap.html#figure-cells"],
    "Figure 3": [
        "digits/ablation.html#figure-sweeps",
        "digits/patch_route.html#figure-matches",
        "sorting/gaps.html#figure-by-gap",
    ],
}


def test_search_ranks_first_what_people_mean_and_quotes_only_the_text(site, visit):
    for words, wanted in FIRST_RESULTS.items():
        links = visit("search", f"?q={quote(words)}").locator("ul.search a")
        expect(links.nth(len(wanted) - 1)).to_be_visible()
        found = sorted(links.nth(rank).get_attribute("href") for rank in range(len(wanted)))
        assert all(own in link for own, link in zip(wanted, found, strict=True)), (words, found)
    expect(visit("search", "?q=generalization").locator("ul.search")).to_contain_text("Glossary")
    handler = partial(SimpleHTTPRequestHandler, directory=site)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page = visit("search")
        page.goto(f"http://127.0.0.1:{server.server_port}/search.html?q=early_type")
        expect(page.locator("p.context").first).to_be_visible()
        assert not re.search(r"\.pdf|Contents|Set-up|Show all code", page.inner_text("ul.search"))
        server.shutdown()


def with_url(url):
    return SimpleNamespace(config=SimpleNamespace(html_theme_options={"repository_url": url}))


def test_the_repositorys_url_is_read_as_people_paste_it():
    for url in ("https://github.com/a-b/c.d/", " github.com/a-b/c.d.git", "git@github.com:a-b/c.d"):
        assert repository(with_url(url)) == "a-b/c.d"
    for url in ("https://github.com/a", "https://example.org/a/b", 'https://github.com/a/b"; rm'):
        with pytest.raises(ConfigError, match="owner/name"):
            repository(with_url(url))


def test_with_a_url_a_chapter_links_to_a_copy_that_installs_itself_on_colab(tmp_path, monkeypatch):
    for page in ("digits/patch_route.ipynb", "guide/glossary.md"):
        (tmp_path / "book" / page).parent.mkdir(parents=True)
        shutil.copy(BOOK / page, tmp_path / "book" / page)
    shutil.copytree(BOOK / "_ext", tmp_path / "book" / "_ext")
    config = yaml.safe_load((ROOT / "_config.yml").read_bytes())
    config["repository"]["url"] = "git@github.com:owner/name.git"
    (tmp_path / "_config.yml").write_text(yaml.safe_dump(config))
    contents = {"root": "book/guide/glossary", "chapters": [{"file": "book/digits/patch_route"}]}
    (tmp_path / "_toc.yml").write_text(json.dumps({"format": "jb-book", **contents}))
    program = Path(sys.executable).with_name("jupyter-book")
    subprocess.run([program, "build", tmp_path], check=True, capture_output=True)

    built = tmp_path / "_build" / "html"
    text = (built / "book/digits/patch_route.html").read_text("utf-8")
    assert "https://github.com/owner/name/blob/HEAD/notebooks/digits/patch_route.py" in text
    copy = re.search(r"colab\.[\w.]+/github/owner/name/blob/gh-pages/([\w/.]+)", text)[1]
    notebook = read_notebook(built / copy)
    assert all(result.is_books for result in scorecard.attributed(notebook))
    first = next(cell.source for cell in notebook.cells if cell.cell_type == "code")
    code, calls = TransformerManager().transform_cell(first), []
    shell = SimpleNamespace(run_line_magic=lambda *words: calls.append(" ".join(words)))
    exec(code, {"get_ipython": lambda: shell})
    assert calls == []
    monkeypatch.setitem(sys.modules, "google.colab", shell)
    exec(code, {"get_ipython": lambda: shell})
    assert calls == ['pip install --quiet "circuitbook @ git+https://github.com/owner/name"']


OWN_CHAPTER = """\
# %% [markdown]
# # My study
# No blank line stands under the title.

# %%
import circuitbook
from circuitbook import notebook as nb

nb.start(globals())
values = {"depth": ["layers", ">= 2"]}
own = nb.Claim(id="R01", statement="It is <b>deep</b>.", source="me", values=values, min_models=1)
model = circuitbook.load("sorting/main")
nb.score(own, model, depth=model.config.n_layers)
"""


def test_a_readers_chapter_and_claim_join_the_site(tmp_path, monkeypatch):
    for name in ("src", "notebooks", "book"):
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "_config.yml", tmp_path)
    entry = "  - caption: Mine\n    chapters:\n      - file: book/mine/study\n"
    (tmp_path / "_toc.yml").write_text((ROOT / "_toc.yml").read_text("utf-8") + entry)
    (tmp_path / "notebooks" / "mine").mkdir()
    (tmp_path / "notebooks" / "mine" / "study.py").write_text(OWN_CHAPTER)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "src"))
    for words in (["refresh", "mine/study"], ["build", "--no-execute"]):
        subprocess.run([sys.executable, "-m", "circuitbook", *words], cwd=tmp_path, check=True)
    page = (tmp_path / "_build" / "html" / "book" / "scorecard.html").read_text("utf-8")
    row = BeautifulSoup(page, "html.parser").select_one("#R01")
    assert (row["data-paper"], row["data-verdict"]) == ("me", "supported")
    assert "It is <b>deep</b>." in row.text
    assert row.a["href"] == "mine/study.html#R01"
