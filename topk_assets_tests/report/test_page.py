"""The page in headless Chromium, and the findings as Markdown."""

import base64
import re
import shutil
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from topk_assets.publish.cards import Credit
from topk_assets.report.findings import Drop, Edited, Example, Hidden, Shortfall, Stretch, WordRate
from topk_assets.report.page import as_markdown, render_page, render_study
from topk_assets_tests.helpers import STORIES, write_jsonl
from topk_assets_tests.report.builds import findings_of
from topk_assets_tests.report.scored import made_up_scores

MARKUP = (
    '</pre></title>"><script>document.title="ran"</script><img src="missing.png"> '
    r"&amp; {{ 7 * 7 }} $\frac{$"
)


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    """Opens a page, and checks that it ran nothing, fetched nothing and drew its plots."""
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on PATH")
    quiet = ["--disable-gpu", "--disable-quic", "--disable-component-update", "--disable-sync"]
    file = tmp_path_factory.mktemp("page") / "report.html"

    def show(text, plots, width=1280):
        page.set_viewport_size({"width": width, "height": 800})
        file.write_text(text, "utf-8")
        requests.clear()
        page.goto(file.as_uri())
        assert requests == [file.as_uri()]
        assert page.locator("script").count() == 0 and page.title().endswith(" report")
        drawn = page.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert drawn == [True] * plots
        return page

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=quiet)
        # The page's own policy would hide a fault in its escaping.
        page, requests = browser.new_page(bypass_csp=True, offline=True), []
        page.on("request", lambda request: requests.append(request.url))
        yield show
        browser.close()


@pytest.mark.slow
def test_the_page_shows_its_figures(findings, show):
    page = show(render_page(findings), plots=3)
    dropped, (lemma, stories) = findings.dropped["too_many_unk"], findings.hidden.lemmas[0]
    shortest, example = findings.sources[0].skew.bands[0], findings.examples[0]
    words = findings.words
    assert "<UNK> for an unknown word" in page.inner_text("#terms")
    for section, figure in {
        "drops": f"too_many_unk\t{dropped}\t{dropped / len(STORIES):.1%}\tIt needs more <UNK>s",
        "coverage": f"{findings.coverage.covered:.1%}",
        "terms": "A lemma is a word with all its forms",
        "words": f"{words.hidden:,}\nhidden, which is {words.hidden / words.kept:.1%}\n"
        f"{words.deleted:,}\ndeleted",
        "hidden": f"{lemma}\t{stories}",
        "deleted": "{}\t{}".format(*findings.edited.deletions[0]),
        "skew": f"keeps {shortest.rate:.1%} of the stories of up to {shortest.longest} words",
        "tokenizer": f"{findings.tokenizer.facts['tokens_per_word']}\ntokens a word",
        "recipe": findings.sources[0].revision,
    }.items():
        assert figure in page.inner_text(f"#{section}")
    edits = [each for each in example.stretches if each.rule]
    before, after = page.locator(".before").first, page.locator(".after").first
    assert before.locator("del").all_text_contents() == [e.before for e in edits if e.before]
    assert after.locator("ins").all_text_contents() == [e.after for e in edits if e.after]
    assert after.locator("small").all_text_contents() == [e.rule for e in edits]


@pytest.mark.slow
def test_stories_full_of_html_stay_text(tmp_path, show):
    source = write_jsonl(tmp_path / "<b>&.jsonl", [f"{MARKUP} {n}" for n in range(5)])
    found = findings_of(tmp_path / "out", source=source, vocabulary=None, tokenizer="bytes")
    page = show(render_page(found), plots=2)
    assert MARKUP in page.text_content(".tokens") and "<b>&.jsonl" in page.inner_text("pre")


def as_a_mix_full_of(text, findings, reason):
    """With `text` wherever a user's text can be."""
    [source] = findings.sources
    source = replace(
        source,
        **dict.fromkeys(("label", "path", "revision", "license"), text),
        drops=[Drop(reason, 1, text)],
        skew=replace(source.skew, over=[WordRate(text, 1, 2)]),
        share_of_mix=1,
        bounds=["It was cut."],
        shortfall=Shortfall(1, 2),
    )
    return replace(
        findings,
        name=text,
        is_mix=True,
        sources=[source],
        hidden=Hidden([(text, 1)], 1),
        edited=Edited([(text, 1)], [], 1),
        examples=[Example(text, [Stretch(text, text), Stretch(text, text, "rule")])],
        tokenizer=replace(findings.tokenizer, tokens=[text]),
        recipe=text,
    )


@pytest.mark.slow
def test_every_text_stays_text_in_the_page_and_the_plots(findings, show):
    marked = as_a_mix_full_of(MARKUP, findings, reason=r"$\frac{$")
    assert show(render_page(marked), plots=3).text_content("body").count(MARKUP) == 20


@pytest.mark.slow
@pytest.mark.parametrize("long_word", [None, "unbroken" * 20], ids=["one source", "long names"])
@pytest.mark.slow
def test_no_width_scrolls_sideways_or_shrinks_the_plots_text(findings, show, long_word):
    text = render_page(as_a_mix_full_of(long_word, findings, long_word) if long_word else findings)
    for width in 360, 390, 799, 800, 1280:
        check_that_all_fits(show(text, plots=3, width=width), width)


def check_that_all_fits(page, width):
    assert page.evaluate("document.documentElement.scrollWidth") == width
    ends = "[...document.querySelectorAll('body, td')].map(e => e.getBoundingClientRect().right)"
    body, *cells = page.evaluate(ends)
    assert max(cells) <= body
    for uri, pixels in page.evaluate(
        "[...document.images].map(image => [image.currentSrc, image.width])"
    ):
        svg = base64.b64decode(uri.partition(",")[2]).decode()
        points = float(re.search(r'width="([\d.]+)pt"', svg)[1])
        assert 9 * pixels / points >= 10  # the plots' 9-point text, in pixels


@pytest.mark.slow
def test_a_studys_page_opens_with_the_verdict_and_fits_any_width(show):
    name, ks = "a-rather-long-name-for-a-study", {"k100": 100, "k300": 300, "control": None}
    split = {"stories": 1_000_000, "tokens": 200_000_000, "blocks": {"512": 390_625}}
    skew = {"word_distance": 0.1, "over": {"tim": 1.5}, "under": {"says": 0.1}}
    alike = {"train": split, "validation": split, "placeholder_share": 0, "mean_words": 150}
    arms = [{"name": arm, "k": k, "skew": skew, **alike} for arm, k in ks.items()]
    names = [f"{name}-{arm}" for arm in ks]
    scores = made_up_scores(names) | {"verdict": [MARKUP]}
    source = Credit("some/stories", "abc", None, None, None)
    text, in_notebook = render_study(name, source, {"match": "tokens", "arms": arms}, scores)
    for width in 390, 800, 1920:
        check_that_all_fits(page := show(text, plots=3, width=width), width)
    assert page.locator("section h2 + * li").first.text_content() == MARKUP
    assert "some/stories" in page.inner_text("header") and "<a " not in in_notebook
    links = {a.inner_text(): a.get_attribute("href") for a in page.locator("a").all()}
    assert links == {f"{name}-{arm}": f"{arm}/report.html" for arm in ks}
    assert set(re.findall(r"\S*control", page.inner_text("body"))) == {names[-1]}


def test_users_text_stays_text_in_markdown(findings):
    markup = "`a` | <img src=x> [b](c) **d**\n\n# e ``"
    source = replace(findings.sources[0], label=markup, drops=[Drop(markup, 1, markup)])
    text = as_markdown(replace(findings, sources=[source], hidden=Hidden([(markup, 1)], 1)))
    pieces = [piece for block in MarkdownIt().parse(text) for piece in block.children or ()]
    assert {piece.type for piece in pieces} == {"text", "code_inline"}
    assert [piece.content for piece in pieces].count(markup.replace("\n", " ")) == 4
