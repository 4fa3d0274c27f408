import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from benchmarks.damage import Damage, find_damage, main

DAMAGED = [
    ("dangling comma", "We met a tall, grumpy goat.", "We met a tall, goat."),
    ("dangling comma", "Rain fell. Luckily, we had hats.", "Rain fell., we had hats."),
    ("dangling comma", "He, sadly, lost.", "He, lost."),
    ("dangling conjunction", "It is a soft and woolly hat.", "It is a soft and hat."),
    ("dangling conjunction", "It is a woolly and soft hat.", "It is a and soft hat."),
    ("dangling conjunction", "The soup was hot but tasty.", "The soup was hot but."),
    ("dangling degree word", "The owl sang very sweetly.", "The owl sang very."),
    ("dangling degree word", "He sang so loudly that we left.", "He sang that we left."),
    ("dangling degree word", "She ran faster than me.", "She ran than me."),
    ("dangling degree word", "He spoke loudly enough for us.", "He spoke enough for us."),
    ("deleted predicate", "The pond looked murky today.", "The pond looked today."),
    ("deleted predicate", "She was glad and proud of him.", "She was glad of him."),
    ("deleted needed adverb", "They treated him badly.", "They treated him."),
    ("deleted needed adverb", "She put the cup aside.", "She put the cup."),
    ("deleted needed word", "I know our daughter can swim.", "I know our can swim."),
    ("deleted needed word", "The orange fell off the cart.", "The fell off the cart."),
    ("deleted needed word", "A kite flew above the barn.", "A kite flew the barn."),
    ("deleted quantity", "We waited several weeks.", "We waited weeks."),
    ("deleted name", "I gave Wilbur a bun.", "I gave a bun."),
    ("deleted under negation", "We don't eat rotten pears.", "We don't eat pears."),
    ("deleted under negation", "He did not walk quickly.", "He did not walk."),
    ("changed claim", "She nearly fell.", "She fell."),
    ("changed claim", "He held a fake snake.", "He held a snake."),
    ("lost instruction", "You must cross the road slowly.", "You must cross the road."),
    ("lost instruction", "She is good at counting quickly.", "She is good at counting."),
    ("widened warning", "Keep away from the dirty cups.", "Keep away from the cups."),
    ("emptied noun", "She spoke in a gruff voice.", "She spoke in a voice."),
    ("lost contrast", "The tall man and the short man met.", "The man and the short man met."),
    ("empty sentence", '"Absolutely!" said Ann.', '"!" said Ann.'),
    ("lost capital", "Gently she rocked it.", "she rocked it."),
    ("lost capital", "We saw Ann there.", "We saw ann there."),
    ("added capital", "Then, slowly, she sat.", "Then, She sat."),
    ("wrong article", "I saw a speckled egg.", "I saw a egg."),
    ("wrong article", "I saw an enormous unicorn.", "I saw an unicorn."),
    ("an before a placeholder", "I saw an otter.", "I saw an <UNK_1>."),
    ("spacing", "I saw a speckled hen.", "I saw a  hen."),
    ("spacing", "The hen clucked loudly.", "The hen clucked ."),
    ("spacing", "I saw a hen.", "I saw a  hen."),
    ("false name", 'He said, "Hurry, the bus!"', 'He said, "<NAME_1>, the bus!"'),
    ("false name", '"Oops!" he said.', '"<NAME_1>!" he said.'),
    ("false number", "I saw geese.", "I saw <NUM_1>."),
    ("title and name", "We met Dr. Quill today.", "We met Dr. <UNK_1> today."),
    ("title and name", "We met Mrs. Fox today.", "We met <NAME_1>. Fox today."),
    ("respelled into another word", "We went on a tour.", "We went on a tor."),
    ("split word", "He had a yo-yo.", "He had a <UNK_1>-<UNK_1>."),
    ("lost symbol", "It cost $5.", "It cost 5."),
    ("inserted text", "It rained.", "It rained.."),
]

CLEAN = [
    ("We met a tall, grumpy goat.", "We met a tall goat."),
    ("We met a grumpy, old goat.", "We met an old goat."),
    ("It is a woolly and soft hat.", "It is a soft hat."),
    ("She was glad and thankful.", "She was glad."),
    ('He said, "Luckily, we have hats."', 'He said, "We have hats."'),
    ("The owl sang very sweetly.", "The owl sang."),
    ("He was cold, so he quickly left.", "He was cold, so he left."),
    ("He did not see the speckled hen.", "He did not see the hen."),
    ("She wore her favorite dress.", "She wore her <UNK_1>."),
    ("I saw an enormous unicorn.", "I saw a unicorn."),
    ("The otter's pup wriggled.", "The <UNK_1>'s pup <UNK_2>ed."),
    ("Daisy found a bun.", "<NAME_1> found a bun."),
    ("We met Dr. Quill today.", "We met Dr. <NAME_1> today."),
    ("My neighbour realised it was grey.", "My neighbor realized it was gray."),
    ("She practised her mum's song.", "She practiced her mom's song."),
    ("It’s 1,000 steps.", "It's <NUM_1> steps."),
    ("He had a apple ,  and a pear.", "He had a apple ,  and a <UNK_1>."),
]


@pytest.mark.parametrize(("kind", "original", "text"), DAMAGED)
def test_damage_is_found_and_named(kind, original, text):
    assert kind in [damage.kind for damage in find_damage(original, text)]


@pytest.mark.parametrize(("original", "text"), CLEAN)
def test_harmless_edits_pass(original, text):
    assert find_damage(original, text) == []


def test_damage_quotes_only_its_surroundings():
    filler = "The sun rose over the hill. " * 500
    original, text = f"{filler}We waited several weeks.", f"{filler}We waited weeks."
    assert find_damage(original, text) == [
        Damage(
            "deleted quantity",
            "over the hill. We waited several weeks.",
            "over the hill. We waited weeks.",
        )
    ]


@pytest.fixture
def cases(shared):
    lines = (shared / "cases" / "rewrite.jsonl").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def test_right_results_are_clean(cases):
    results = [(case["text"], text) for case in cases for text in case["careful"]]
    assert results
    assert [damage for result in results for damage in find_damage(*result)] == []


def test_the_scripts_wrong_results_are_flagged(cases):
    wrong = [case for case in cases if case["original"] not in case["careful"]]
    missed = [case["kind"] for case in wrong if not find_damage(case["text"], case["original"])]
    # Whole contractions as placeholders and a long number left in place are still sound English.
    assert missed == ["contraction", "number"]


def test_command_counts_stories_not_faults(tmp_path, capsys):
    (tmp_path / "data").mkdir()
    stories = {
        "original": ["We had six figs and nine nuts.", "We had figs."],
        "text": ["We had figs and nuts.", "We had <UNK_1>."],
    }
    pq.write_table(pa.table(stories), tmp_path / "data" / "train-00000.parquet")
    main([str(tmp_path), "--show", "1"])
    heading, kind, example, total = capsys.readouterr().out.splitlines()
    assert heading.endswith("2 kept stories")
    assert kind.split() == ["deleted", "quantity", "1", "50.00%"]
    assert "nine nuts" in example
    assert total.split() == ["any", "damage", "1", "50.00%"]


def test_command_refuses_what_is_not_a_build(tmp_path):
    with pytest.raises(SystemExit, match="has no data/"):
        main([str(tmp_path)])
    (tmp_path / "data").mkdir()
    file = tmp_path / "data" / "train-00000.parquet"
    file.write_text("plain text")
    with pytest.raises(SystemExit, match="is not Parquet"):
        main([str(tmp_path)])
    pq.write_table(pa.table({"text": ["Hi."]}), file)
    with pytest.raises(SystemExit, match="no column 'original'"):
        main([str(tmp_path)])
