"""The labs in real browsers, used as people use them."""

import re

import numpy as np
import pytest
import torch
from playwright.sync_api import expect

import circuitbook
from circuitbook import notebook as nb
from circuitbook.analysis.batches import predict
from circuitbook.analysis.patching import answered_correctly
from circuitbook.interventions import (
    BlockEdge,
    ForceAttention,
    Freeze,
    Intervention,
    PatchKeyValue,
    RemoveAttention,
    attn,
)
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, OUTPUTS
from circuitbook.publish.lab_data import packed

pytestmark = pytest.mark.slow
RELEASED_HINT = (
    "?list=257+252+250+280+254+262+268&experiment=hijack-first&after=250&decoy=280"
    "&group=sorting%2Fmechanism&seeds=0"
)
LOGITS = """([seed, tokens, edits]) => {
  const entry = () => group.models.find((each) => each.seed === seed);
  const model = LAB_DATA.model ? unpack(LAB_DATA.model) : sorter(entry());
  for (const edit of edits) {
    for (const run of ["donor", "clean"]) edit[run] &&= new Run(model, edit[run]);
  }
  return new Run(model, tokens, edits).logits.map((row) => [...row]);
}"""


@pytest.fixture
def lab(visit):
    def open_lab(name, query="", wide=False):
        page = visit(f"book/lab/{name}", query, wide)
        return ready(page)

    return open_lab


def ready(page):
    """Once the chosen models' weights have arrived."""
    page.wait_for_selector("#lab[aria-busy=false]")
    return page


def link_to(capsys, models, *case):
    nb.in_lab(models, {"a case": case})
    return "?" + capsys.readouterr().out.split("?")[1].strip()


def press(page, preset):
    page.get_by_role("button", name=preset, exact=True).click()


def type_in(page, **fields):
    for field, text in fields.items():
        page.click("#" + field.replace("_", "-"))
        page.keyboard.press("Control+a")
        page.keyboard.press("Backspace")
        page.keyboard.type(str(text))


def on_show(page):
    """Every control's value, the pressed presets, and the answer."""
    return ready(page).evaluate("""() => [
      [...document.querySelectorAll("#lab :is(input, select, textarea)")].map((each) => each.value),
      [...document.querySelectorAll("#presets button")].map((each) => each.ariaPressed),
      [...document.querySelectorAll("#answer, [id^=score-]")].map((each) => each.textContent),
    ]""")


@pytest.mark.parametrize("name", ["digits", "sorting"])
def test_a_lab_adds_under_4_mb_and_fits_a_phone(name, site, lab):
    page = lab(name)
    files = re.findall(r'(_static/lab/[^"?]+)', page.content())
    assert any("-weights/" in file for file in files) == (name == "sorting")
    assert 1e5 < sum((site / file).stat().st_size for file in files) < 4 * 2**20
    for preset in page.locator("#presets button").all():
        preset.click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.locator("[aria-invalid]").count() == 0
        expect(page.locator("#readout")).to_be_in_viewport(ratio=0.99)
    page.locator("#edges button, #seed-two-stage").last.focus()
    expect(page.locator("#readout")).to_be_in_viewport(ratio=0.99)


def assert_same_logits(page, model, tokens, ours, theirs):
    found = torch.tensor(page.evaluate(LOGITS, [model.seed, tokens[0].tolist(), theirs]))
    torch.testing.assert_close(found.double(), model(tokens, ours)[0], atol=1e-3, rtol=0)


def test_digit_logits_are_pythons(lab):
    page, model, rng = lab("digits"), circuitbook.load("digits/main"), np.random.default_rng(0)
    for tokens, donor in model.held_out(10).inputs.reshape(5, 2, 1, -1):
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
    rng = np.random.default_rng(0)
    small = [("sorting/main", int(rng.integers(48)), length) for length in (1, 5, 16, 96)]
    large = [("sorting/paper-size-unsteered", 0, 16), ("sorting/mechanism", None, 32)]
    for group, seed, length in small + large:
        model = circuitbook.load(group, seed)
        page = lab("sorting", f"?group={group}&seeds={model.seed}&list=1")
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


def test_a_very_loud_mlp_is_as_precise_in_the_page(lab):
    model = circuitbook.load("sorting/paper-size-unsteered", 0)
    model.blocks[0].mlp.down.weight.data *= 16  # a power of two, so that it is still a float16
    tokens = model.task.fresh(1).inputs
    run = "([model, tokens]) => new Run(unpack(model), tokens).logits.map((row) => [...row])"
    found = torch.tensor(lab("sorting").evaluate(run, [packed(model), tokens[0].tolist()]))
    torch.testing.assert_close(found.double(), model(tokens)[0], atol=1e-3, rtol=0)


def test_the_digit_presets_show_the_papers_point(lab):
    page = lab("digits")
    press(page, "Donor with another N")
    readings = page.locator("#queries tr", has_text="probe").locator("td").all_inner_texts()
    model, probe = circuitbook.load("digits/main"), page.evaluate("LAB_DATA.probe")
    tokens = digits.encode(np.array([[917, 7, 1], [212, 7, 1]])).inputs
    states = model.run(tokens, record=["resid_post"])["resid_post", probe["layer"]][:, D_ONES]
    source, donor = states.numpy() @ probe["weights"] + probe["bias"]
    assert list(map(float, readings)) == pytest.approx([source, donor], abs=0.51)
    assert source > donor
    for preset, text, conclusion in (
        (
            "Donor with another N",
            "05, unchanged: the source’s",
            "quotient, 30, would write 02. These still",
        ),
        ("Another B", "05, unchanged: the source’s", "do not use the quotient in D_ones."),
        ("Another D", "04, the donor’s", "do read D_ones"),
    ):
        press(page, preset)
        assert text in page.inner_text("#answer")
        assert conclusion in page.inner_text("#conclusion")


def test_edges_are_cut_by_keyboard_and_by_mouse(lab):
    page, model = lab("digits"), circuitbook.load("digits/main")
    page.focus("#head")
    for key in ["Tab", *["ArrowRight"] * model.config.n_layers, "Space"]:
        page.keyboard.press(key)
    cut = BlockEdge(D_ONES, OUTPUTS, range(model.config.n_layers))
    prompt = digits.encode(digits.parse_prompt("N917 B7 D1")).prompts
    tokens = torch.cat([prompt, model.generate(prompt, 2, [cut])[:, :1]], 1)
    chance, token = model(tokens, [cut])[0, -1].softmax(-1).max(0)
    assert page.locator(".chance").nth(3).inner_text() == f"{token} {chance:.1%}"
    named = "Cut: D_ones→O[0] at every layer; D_ones→O[1] at every layer."
    assert page.inner_text("#cut-names") == named
    assert "With 12 cuts," in page.inner_text("#answer")
    assert page.evaluate("document.activeElement.ariaPressed") == "true"

    page.click("#mend")
    click_along(page, "8-10-1", 0.5)
    assert page.inner_text("#cut-names") == "Cut: D_ones→O[1] at layer 1."
    assert "With 1 cut," in page.inner_text("#answer")
    assert page.get_attribute("#edge-8-1", "aria-pressed") == "mixed"
    assert page.inner_text("#edge-8-1") == "½×"


def point_along(page, edge, share):
    point = """async (path, share) => {
      // The page may still be scrolling to whatever took the focus last.
      const frame = () => new Promise(requestAnimationFrame);
      let before;
      do {
        path.scrollIntoView({block: "center", behavior: "instant"});
        before = scrollY;
        await frame().then(frame);
      } while (scrollY !== before);
      const local = path.getPointAtLength(path.getTotalLength() * share);
      const point = local.matrixTransform(path.getScreenCTM());
      return [point.x, point.y];
    }"""
    return page.locator(f"[data-cut='{edge}']").evaluate(point, share)


def click_along(page, edge, share):
    page.mouse.click(*point_along(page, edge, share))


# For points along each line: the point, and the coloured lines that the browser paints there.
PAINTED = """(shares) => [...document.querySelectorAll(".edge")].flatMap((line) =>
  shares.map((share) => {
    const point = line.getPointAtLength(line.getTotalLength() * share);
    const over = [...document.querySelectorAll(".edge.chosen")]
      .filter((each) => each.isPointInStroke(point));
    const {x, y} = point.matrixTransform(line.getScreenCTM());
    followPointer({clientX: x, clientY: y});
    const meant = document.querySelector(".edge.hovered");
    return [line.dataset.cut, meant.dataset.cut, over.map((each) => each.dataset.cut)];
  }))"""


def test_a_point_on_a_line_means_that_line_unless_a_blue_one_hides_it(lab):
    points = lab("digits", wide=True).evaluate(PAINTED, [0.21, 0.3, 0.41, 0.59, 0.7, 0.79])
    assert len(points) > 200
    for line, meant, painted in points:
        assert meant in ([line] if line in painted or not painted else painted)


def test_a_click_on_a_line_cuts_it_and_another_restores_it(lab):
    page = lab("digits", wide=True)
    edges = page.eval_on_selector_all(".edge.chosen", "(all) => all.map((e) => e.dataset.cut)")
    assert len(edges) > 20
    for edge in edges[::4]:
        point = point_along(page, edge, 0.3)
        for cuts in (edge, None):
            page.mouse.click(*point)
            assert page.evaluate("chosen().cuts") == cuts


@pytest.mark.parametrize("wide", [False, True])
def test_the_grid_stays_put_under_two_clicks(wide, lab):
    page = lab("digits", wide=wide)
    for cell in map(page.locator, ("#edge-8-1", "#edge-8-6", "#edge-0-0")):
        cell.evaluate("(cell) => cell.scrollIntoView({block: 'center', behavior: 'instant'})")
        box = cell.bounding_box()
        for pressed in ("true", "false"):
            page.mouse.click(box["x"] + 5, box["y"] + 5)
            assert cell.get_attribute("aria-pressed") == pressed
            assert cell.bounding_box() == box


@pytest.mark.parametrize(
    ("source", "preset", "reason"),
    [
        ((100, 7, 0), "Another B", "both quotients are 100, and no other B"),
        ((586, 22, 3), "Donor with another N", "both quotients are 0, and no other N"),
    ],
)
def test_a_query_that_no_donor_can_test_says_so(source, preset, reason, lab):
    page = lab("digits")
    type_in(page, **dict(zip(("source_n", "source_b", "source_d"), source, strict=True)))
    press(page, preset)
    assert page.inner_text("#conclusion").startswith("This query cannot tell")
    assert reason in page.inner_text("#conclusion")
    assert "another" not in page.inner_text("#readout")


@pytest.mark.parametrize(
    ("source", "donor", "said"),
    [
        ((437, 19, 1), (57, 19, 1), "unchanged"),
        ((917, 7, 1), (600, 2, 9), "place 9, which does not exist for 917 in base 7"),
    ],
)
def test_an_answer_is_not_called_the_donors_by_chance(source, donor, said, lab):
    page = lab("digits", "?patch=all")
    names = [f"{role}_{field}" for role in ("source", "donor") for field in "nbd"]
    type_in(page, **dict(zip(names, source + donor, strict=True)))
    assert said in page.inner_text("#answer")
    assert "the donor’s answer" not in page.inner_text("#answer")


def test_a_preset_that_cannot_apply_says_why_or_stays_unlit(lab):
    page = lab("digits")
    type_in(page, source_n=999, source_b=2, source_d=9)
    press(page, "Another B")
    assert "No other base gives 999 a place 9" in page.inner_text("#readout")
    type_in(page, source_n=255, source_b=1, source_d=1)
    press(page, "Another D")
    assert "true" not in on_show(page)[1]


def steps_right(page):
    scores = ready(page).locator("[id^=score-]").all_inner_texts()
    return [int(text.split()[0]) for text in scores]


def test_the_sorting_lab_opens_on_the_papers_point_and_scores_as_python_does(lab):
    page = lab("sorting")
    single, two = steps_right(page)
    assert single < two

    page.locator(".point.two-stage:not(.picked)").first.click()
    type_in(ready(page), length=40)
    page.select_option("#experiment", "off")
    values = list(map(int, page.input_value("#list").split()))
    assert len(values) == 40
    for kind, shown in zip(("single-stage", "two-stage"), steps_right(page), strict=True):
        model = circuitbook.load("sorting/main", int(page.input_value(f"#seed-{kind}")))
        examples = model.task.encode(values)
        assert shown == (predict(model, examples, [RemoveAttention(1)]) == examples.targets).sum()


def test_the_swap_is_the_transplant_and_turns_the_result_round(lab):
    page = lab("sorting")
    press(page, "Swap attention 1")
    seeds = [int(page.input_value(f"#seed-{kind}")) for kind in ("single-stage", "two-stage")]
    models = [circuitbook.load("sorting/main", seed) for seed in seeds]
    examples = models[0].task.encode(list(map(int, page.input_value("#list").split())))
    swapped = """([host, donor, tokens]) => {
      const of = (seed) => sorter(group.models.find((each) => each.seed === seed));
      const edit = {kind: "Transplant", layer: 0, donor: new Run(of(donor), tokens)};
      return new Run(of(host), tokens, [edit]).logits.map((row) => [...row]);
    }"""

    class Transplant(Intervention):
        def on_pattern(self, layer, own):
            return own if layer else donor.run(examples.inputs, record="pattern")["pattern", 0]

    shown = steps_right(page)
    for host, donor, right in zip(models, models[::-1], shown, strict=True):
        logits = host(examples.inputs, Transplant())[0]
        found = page.evaluate(swapped, [host.seed, donor.seed, examples.inputs[0].tolist()])
        torch.testing.assert_close(torch.tensor(found).double(), logits, atol=1e-3, rtol=0)
        assert right == (logits[-examples.n_answers :].argmax(-1) == examples.targets).sum()
    assert shown[0] > shown[1]
    assert "swapped: the two-stage model’s pattern" in page.inner_text("#maps-single-stage")
    assert "swapped: the single-stage model’s pattern" in page.inner_text("#maps-two-stage")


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
        ("after", "five", "The current value must be"),
    ],
}


@pytest.mark.parametrize("name", MISTAKES)
def test_bad_input_gets_a_message_beside_its_field_and_stays_text(name, lab):
    page = lab(name)
    for field, typed, cause in MISTAKES[name]:
        lab(name, "?patch=all")
        page.fill(f"#{field}", typed)
        message = page.locator("#" + page.get_attribute(f"#{field}", "aria-describedby"))
        assert cause in message.inner_text()
        assert message.locator("*").count() == 0
        assert page.locator(".result:visible").count() == 0
        assert not any(on_show(page)[2])
        assert page.input_value(f"#{field}") == typed


def test_a_typed_query_is_answered_plainly_and_kept_by_every_preset(lab):
    page = lab("digits")
    type_in(page, source_n=100, source_b=7, source_d=0)
    assert page.inner_text("#answer") == "The model writes 02, which is right."
    for preset, field in (("Donor with another N", 0), ("Another B", 1), ("Another D", 2)):
        press(page, preset)
        values = on_show(page)[0]
        assert values[:3] == ["100", "7", "0"]
        assert [i for i in range(3) if values[i] != values[3 + i]] == [field]
        assert "fits both" not in page.inner_text("#answer")


def test_every_wrong_field_is_flagged(lab):
    page = lab("digits")
    type_in(page, source_n=1000, source_b=1, source_d="abc")
    assert page.locator("[aria-invalid]").count() == 3
    press(page, "Another D")
    assert "No answer" in page.inner_text("#readout")


def test_a_donor_with_another_n_and_d_lends_only_its_place(lab):
    page = lab("digits", "?patch=all")  # 917 is 2450 in base 7, and 212 is 422
    type_in(page, donor_d=3)
    assert "02, the digit of your N and B, at the donor’s place." in page.inner_text("#answer")


def test_a_cut_shows_the_share_of_answers_that_survive_it(lab):
    page, model = lab("digits"), circuitbook.load("digits/main")
    type_in(page, source_n=255, source_b=16, source_d=1)
    press(page, "Cut it in the deeper half")
    press(page, "Cut D_ones→O")
    queries = np.array(page.evaluate("LAB_DATA.answered"))
    assert {*map(tuple, queries)} <= {*map(tuple, digits.held_out(model, "test"))}
    cut = BlockEdge(D_ONES, OUTPUTS, range(model.config.n_layers))
    share = answered_correctly(model, digits.encode(queries), [cut]).mean()
    expect(page.locator("#survival")).to_contain_text("Of 200 test answers,", timeout=120_000)
    shown = int(re.search(r"(\d+)%", page.inner_text("#survival"))[1])
    assert shown == pytest.approx(100 * share, abs=0.51)


@pytest.mark.parametrize(
    ("name", "preset", "typed"),
    [
        ("digits", "Another D", {"source_n": 255}),
        ("sorting", "Hijack attention 2", {"list": "9 30 4 71"}),
    ],
)
def test_back_and_a_shared_link_restore_controls_and_results(name, preset, typed, lab):
    page = lab(name)
    seen = [on_show(page)]
    press(page, preset)
    seen.append(on_show(page))
    type_in(page, **typed)
    seen.append(on_show(page))
    assert seen[0] != seen[1] != seen[2]
    shared = page.evaluate("location.search")
    page.locator("article a[href$='setup.html']").click()
    page.wait_for_url("**/setup.html")
    for expected in reversed(seen):
        page.go_back()
        ready(page)
        assert on_show(page) == expected
    assert on_show(lab(name, shared)) == seen[-1]


@pytest.mark.parametrize(
    ("name", "query"),
    [
        ("digits", "patch=99"),
        ("digits", "cuts=9-2-0"),
        ("digits", "head=%3Cb%3E"),
        ("sorting", "seed-two-stage=999&experiment=hijack-first"),
        ("sorting", "experiment=constructor"),
        ("sorting", "list=1+2&length=5"),
    ],
)
def test_a_broken_link_gets_a_message_and_no_answer(name, query, lab):
    page = lab(name, f"?{query}")
    assert "No answer" in page.inner_text("#readout")
    assert page.locator("[aria-invalid]").count() == 1


def test_a_link_to_a_seed_that_is_not_held_opens_no_other(lab):
    page = lab("sorting", "?group=sorting%2Fpaper-size-unsteered&seeds=0,2")
    held = {kind: page.input_value(f"#seed-{kind}") for kind in ("single-stage", "two-stage")}
    assert set(held.values()) == {"0", "2"}
    page = lab("sorting", f"?group=sorting%2Fpaper-size-unsteered&seeds={held['two-stage']}+7")
    assert "The link asks for “7”" in page.inner_text("#readout")
    page.select_option("#seed-single-stage", held["single-stage"])
    ready(page)
    assert "No answer" not in page.inner_text("#readout")


def test_a_list_typed_key_by_key_is_as_when_pasted(lab):
    page = lab("sorting", "?experiment=hijack-direct")
    page.fill("#list", "70 5 33 90 12 48")
    pasted = on_show(page)
    type_in(lab("sorting", "?experiment=hijack-direct"), list="70 5 33 90 12 48")
    assert on_show(page) == pasted
    assert page.input_value("#length") == "6"
    press(page, "Attention 2 off")
    assert page.input_value("#list") == "70 5 33 90 12 48"


@pytest.mark.parametrize("preset", ["Hijack attention 1", "Hijack attention 2"])
def test_the_hijack_presets_fool_the_opening_model(preset, lab):
    page = lab("sorting")
    press(page, preset)
    assert "the decoy" in page.inner_text("#score-two-stage")


def test_every_seeds_point_can_be_hit(lab):
    page = lab("sorting", "?list=1+2")
    page.locator("#population").evaluate("(chart) => chart.scrollIntoView({behavior: 'instant'})")
    page.evaluate("scrollBy({top: -150, behavior: 'instant'})")
    for seed in range(48):
        box = page.locator(f"#point-{seed} circle").bounding_box()
        page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        assert str(seed) in on_show(page)[0][-2:]


def test_removing_attention_2_is_compared_with_the_intact_score(lab):
    page = lab("sorting")
    press(page, "Consecutive values")
    intact = steps_right(page)
    press(page, "Attention 2 off")
    for score, before in zip(page.locator("[id^=score-]").all_inner_texts(), intact, strict=True):
        assert f"(intact: {before})" in score
    lost = intact[1] - steps_right(page)[1]
    assert f"The two-stage model loses {lost} steps." in page.inner_text("#remark")


def test_a_hijack_that_changes_nothing_says_so(lab):
    page = lab("sorting")
    press(page, "Consecutive values")
    press(page, "Hijack attention 2")
    assert "the single-stage model’s answer unchanged" in page.inner_text("#remark")


def test_a_cleared_list_can_be_drawn_again(lab):
    page = lab("sorting")
    type_in(page, list="")
    press(page, "Draw another list")
    assert len(page.input_value("#list").split()) == 16
    assert page.locator("[aria-invalid]").count() == 0


def test_a_hijack_needs_a_true_decoy_and_keeps_its_aim(lab):
    page = lab("sorting", "?experiment=hijack-direct&list=5+9")
    assert "needs three values" in page.inner_text("#list-error")
    type_in(page, list="5 9 30 44", after=9, decoy=30)
    assert "it is no decoy" in page.inner_text("#step-error")
    type_in(page, decoy=44)
    type_in(page, list="5 9 30 44 71")
    assert (page.input_value("#after"), page.input_value("#decoy")) == ("9", "44")
    assert "Attention 2 is frozen" in page.inner_text("#readout")


def test_on_a_phone_a_focused_field_is_not_under_the_readout(lab):
    for name, field in (("sorting", "#list"), ("sorting", "#length"), ("digits", "#source-n")):
        page = lab(name)
        page.focus(field)
        page.wait_for_timeout(700)
        own, readout = (page.locator(each).bounding_box() for each in (field, "#readout"))
        assert own["y"] >= 0 and own["y"] + own["height"] <= readout["y"]


def test_other_models_keep_a_list_that_they_can_read_and_back_restores_the_first(lab):
    page = lab("sorting")
    before, values = on_show(page), page.input_value("#list")
    page.select_option("#group", "sorting/mechanism")
    assert ready(page).input_value("#list") == values
    assert page.locator("[aria-invalid]").count() == 0
    page.go_back()
    assert on_show(page) == before


def test_a_list_that_other_models_cannot_read_gives_way_only_if_it_is_a_presets(lab):
    for query, problems in (("", 0), ("&list=3+500+7", 1)):
        page = lab("sorting", f"?group=sorting/mechanism{query}")
        page.select_option("#group", "sorting/main")
        assert ready(page).locator("[aria-invalid]").count() == problems
    assert page.input_value("#list") == "3 500 7"


def test_weights_that_do_not_load_get_a_message(lab):
    page = lab("sorting")
    page.evaluate("GROUPS.get('sorting/mechanism').models.forEach((each) => each.file = 'gone')")
    page.select_option("#group", "sorting/mechanism")
    assert "did not load" in ready(page).inner_text("#readout")


@pytest.mark.parametrize("group", ["sorting/paper-size-unsteered", "sorting/mechanism"])
def test_a_link_to_a_hint_opens_that_case_and_says_what_python_finds(group, lab, capsys):
    held = lab("sorting").evaluate("(name) => GROUPS.get(name).models", group)
    models = {each["type"]: circuitbook.load(group, each["seed"]) for each in held}
    task = next(iter(models.values())).task
    values = task.fresh(1).prompts[0, :-1].tolist()
    tokens, in_order, middle = task.encode(values).inputs, sorted(values), task.length // 2
    step, successor = task.length + middle, in_order[middle]
    for hint in in_order[middle : middle + 4]:
        force = ForceAttention(0, [step], torch.tensor([[values.index(hint)]]))
        page = lab("sorting", link_to(capsys, list(models.values()), tokens, [force]))
        said = page.inner_text("#readout")
        assert f"The hint, {hint}, is" in said
        assert "hijack" not in said and "decoy" not in said
        for kind, model in models.items():
            trace = model.run(tokens, [force], record=["pattern"])
            written = int(trace.logits[0, step].argmax())
            weight, key = trace["pattern", 1][0, 0, step, : task.length].max(0)
            assert page.input_value(f"#seed-{kind}") == str(model.seed)
            assert f"it writes {written}," in page.inner_text(f"#score-{kind}")
            assert page.inner_text(f"#written-{kind} .marked").split()[-1] == str(successor)
            assert f"top input is {values[key]} ({weight:.1%})" in said
            assert (f"The {kind} model repairs it" in said) == (written == successor != hint)


def test_a_released_link_to_a_hint_is_called_a_hint(lab):
    page = lab("sorting", RELEASED_HINT)
    assert "The hint, 280, is 5 values too far." in page.inner_text("#remark")


def test_the_hint_preset_aims_one_value_too_far_at_the_middle_step(lab):
    page = lab("sorting")
    type_in(page, list="70 5 33 90 12 48")
    press(page, "A hint too far")
    assert (page.input_value("#after"), page.input_value("#decoy")) == ("33", "70")
    type_in(page, decoy=90)
    assert "The hint, 90, is 2 values too far." in page.inner_text("#remark")


def test_a_marked_step_outlasts_a_preset_and_can_be_cleared(lab, capsys):
    model = circuitbook.load("sorting/mechanism")
    tokens, removed = model.task.encode([261, 7, 251, 400]).inputs, [RemoveAttention(1)]
    page = lab("sorting", link_to(capsys, [model], tokens, removed, 251))
    written = model(tokens, removed)[0, -2].argmax()
    assert f"After 251 it writes {written}," in page.inner_text("#readout")
    press(page, "No intervention")
    assert page.locator(".marked").first.inner_text().split()[-1] == "261"
    type_in(page, after="")
    assert page.locator(".marked, .marked-row, [aria-invalid]").count() == 0
    page.select_option("#experiment", "hijack-second")
    assert page.locator("[aria-invalid]").count() == 0


def test_a_chapters_link_opens_the_very_case_that_it_printed(visit):
    linked = [f"digits/{name}" for name in ("setup", "ablation", "patch_layer", "patch_route")]
    sorting = (
        "setup",
        "two_algorithms",
        "gaps",
        "hijacks",
        "hints",
        "split_hints",
        "value_and_gap",
    )
    for chapter in (*linked, *(f"sorting/{name}" for name in sorting), "beyond/transplant"):
        count = visit(f"book/{chapter}").locator(".lab-links a").count()
        assert count, chapter
        for index in range(count)[:3]:
            page = visit(f"book/{chapter}")
            link = page.locator(".lab-links a").nth(index)
            printed = link.evaluate("""(link) => [...document.querySelectorAll(".stream pre")]
              .filter((pre) => pre.compareDocumentPosition(link) & Node.DOCUMENT_POSITION_FOLLOWING)
              .at(-1).textContent""")
            link.click()
            ready(page)
            assert page.locator("[aria-invalid]").count() == 0, chapter
            if chapter == "digits/patch_route":
                assert printed.splitlines()[index + 1].endswith(page.inner_text("#written"))
            elif chapter == "sorting/hijacks":
                written = re.findall(r": (\d+)", printed.splitlines()[-1])[index + 1]
                assert f"it writes {written}," in page.inner_text("#score-two-stage")
            elif chapter == "beyond/transplant":
                counts = list(map(int, re.findall(r"(\d+) of", printed)))
                assert steps_right(page) == [counts[index], counts[3 - index]]
