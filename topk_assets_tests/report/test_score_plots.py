"""The plots of scores."""

from statistics import mean

from matplotlib.figure import Figure

from topk_assets.report.plots import score_plots
from topk_assets.report.score_panels import score_panels
from topk_assets_tests.report.scored import TOKENS, made_up_scores


def drawn(scores, name, number):
    axes = Figure().subplots()
    score_panels(scores)[name][0][number](axes)
    return axes, {line.get_label(): line for line in axes.lines}


def test_equal_scores_give_equal_vector_graphics():
    plots = score_plots(made_up_scores(["$a$ <b>"]))
    assert list(plots) == ["scores.svg", "curves.svg", "words.svg"]
    assert plots == score_plots(made_up_scores(["$a$ <b>"]))
    assert not any("<image" in svg or "<b>" in svg for svg in plots.values())


def test_a_curve_is_the_mean_of_the_seeds_in_a_band_of_their_range():
    scores = made_up_scores()
    axes, lines = drawn(scores, "curves", 1)
    seeds = [[at["loss"]["per_byte"] for at in m["checkpoints"]] for m in scores["models"][:2]]
    assert list(lines["s-k100"].get_xdata()) == list(TOKENS)
    assert list(lines["s-k100"].get_ydata()) == [mean(each) for each in zip(*seeds, strict=True)]
    assert set(axes.collections[0].get_paths()[0].vertices[:, 1]) == {*seeds[0], *seeds[1]}
    assert lines["bigram"].get_ydata()[0] == scores["baselines"]["bigram"]["loss"]["per_byte"]


def test_a_word_that_was_not_learned_has_no_dot_and_is_counted():
    _, lines = drawn(made_up_scores(), "words", 1)
    dots = lines["s-k100: 3 of 4 words"].get_xydata().tolist()
    assert dots == [[900, 8000], [120, 12_000], [40, 16_000]]
    _, lines = drawn(made_up_scores(), "words", 2)
    assert list(lines["s-k100"].get_ydata()) == [0, 0.75, 0.75]


def test_scores_without_curves_or_pairs_have_one_panel():
    scores = made_up_scores()
    for model in scores["models"]:
        model |= {"curve": [], "checkpoints": [], "words": {}}
        model["pairs"]["accuracy"] = None
    assert {name: len(plot[0]) for name, plot in score_panels(scores).items()} == {"scores": 1}
