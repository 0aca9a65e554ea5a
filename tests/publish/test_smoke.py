"""Every chapter trains from nothing, mixes no devices, is exported whole, and claims nothing."""

import re

import pytest

from circuitbook.claims.result import NOT_RUN
from circuitbook.notebook.paths import offline_chapters
from circuitbook.notebook.sources import outputs
from circuitbook.publish import scorecard
from circuitbook.publish.figures import is_figure
from circuitbook.training.processes import worker_pool


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A process of its own, since a pretend GPU cannot be taken out again."""

    def in_smoke(name, *arguments):
        import smoke

        return getattr(smoke, name)(*arguments)

    with worker_pool(1) as pool:
        pool.submit(in_smoke, "prepare", tmp_path_factory.mktemp("smoke store")).result()
        yield lambda *arguments: pool.submit(in_smoke, "run", *arguments).result()
        pool.submit(in_smoke, "finish").result()


@pytest.mark.parametrize("chapter", offline_chapters())
def test_a_chapter_at_smoke_scale(chapter, run, tmp_path):
    assert run(chapter, tmp_path), "The chapter never used the pretend GPU"
    shown = outputs(scorecard.read_executed(tmp_path / f"{chapter}.ipynb"))
    drawn = [output["metadata"]["name"] for output in shown if is_figure(output)]
    files = {path.name for path in (tmp_path / f"{chapter}-figures").iterdir()}
    assert drawn
    wanted = {f"{name}.{kind}" for name in drawn for kind in ("svg", "pdf", "csv")}
    assert files == wanted - {"path.csv", "route.csv"}  # a diagram has no data
    page = (tmp_path / f"{chapter}.html").read_text("utf-8")
    assert page.count('src="data:image/svg') == page.count("src=") == len(drawn) + 1
    assert page.index('class="answer"') < page.index("<figure") < page.index("<pre")
    assert "\\lfloor" not in re.sub(r"(?s)<pre.*?</pre>", "", page)
    said = ["".join(output.get("data", {}).get("text/markdown", "")) for output in shown]
    assert not [sentence for sentence in said if re.search(r"\bnan\b", sentence)]
    assert {result.verdict for result in scorecard.results(tmp_path)} == {NOT_RUN}
