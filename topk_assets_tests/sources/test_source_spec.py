import json
import pickle

import pytest
from pydantic import ValidationError

from topk_assets.engine.errors import TopkError
from topk_assets.recipe import SourceSpec
from topk_assets.recipe.parsing import Section, describe_all
from topk_assets_tests.sources.listed import source

SOURCES = [
    "a.jsonl",
    "fineweb_edu",
    {"adapter": "dclm", "min_fasttext": 0.5, "filters": [{"column": "url", "min_chars": 3}]},
    {"adapter": "dclm", "seed": None, "max_shards": None, "min_lang_score": None},
    {"adapter": "wikipedia", "config": "20231101.de", "title_column": None, "min_chars": 0},
    {"adapter": "cosmopedia", "repo": "ada/copy", "prefix": None, "weight": 2},
    {"adapter": "stackexchange", "column": "text", "sites": "math", "shards_per_site": None},
    {"adapter": "code_python", "path": "ada/code", "code": False},
    {"path": "a", "filters": [{"column": "x", "equals": False}, {"one_of": ["a", "b"]}]},
]


@pytest.mark.parametrize("given", SOURCES)
def test_a_source_survives_being_dumped(given):
    spec = SourceSpec.model_validate(given)
    dumps = [
        spec.model_dump(),
        spec.model_dump(exclude_unset=True),
        json.loads(json.dumps(spec.model_dump(exclude_defaults=True, mode="json"))),
        spec.model_dump(exclude_none=True, mode="json"),
    ]
    for copy in [*map(SourceSpec.model_validate, dumps), pickle.loads(pickle.dumps(spec))]:
        assert (copy, hash(copy), copy.all_filters) == (spec, hash(spec), spec.all_filters)


@pytest.mark.parametrize(
    ("keys", "matters"),
    [
        ({"path": "x", "prefix": "y", "seed": None, "max_shards": 1, "revision": "v2"}, False),
        ({"weight": 2, "name": "x", "per_shard_cap_tokens": 9, "max_chars": 9}, False),
        ({"min_chars": 2000}, False),
        ({"min_chars": 500}, True),
        ({"column": "body"}, True),
        ({"format": "jsonl"}, True),
        ({"title_column": None}, True),
        ({"filters": {"column": "id", "min": 1}}, True),
    ],
)
def test_reading_settings_hold_only_what_changes_a_files_rows(keys, matters):
    plain, changed = (source(adapter="wikipedia", **k).reading_settings for k in ({}, keys))
    assert (json.dumps(plain) != json.dumps(changed)) == matters


@pytest.mark.parametrize(
    ("path", "shown", "label"),
    [
        ("https://a:s3cret@b.org/c-d.csv?sig=s3cret/x#s3cret", "https://b.org/c-d.csv", "c_d"),
        ("s3://key:s3/cr+et@bucket/a?.csv", "s3://bucket/a?.csv", "a"),
        ("az://box/a.csv?sv=1&sig=s3cret", "az://box/a.csv", "a"),
        (
            "zip://*.txt::https://s3cret@b.org/a.zip?s3cret",
            "zip://*.txt::https://b.org/a.zip",
            "zip",
        ),
        ("http://b.org:80/a@b.txt", None, "a_b"),
        ("hf://datasets/ada/tales@v2", None, "tales_v2"),
        ("./故事?a=b", None, "source"),
    ],
)
def test_a_path_is_shown_without_its_secrets(path, shown, label):
    spec = source(path)
    assert (spec.shown_path, spec.label) == (shown or path, label)
    assert "s3cret" not in repr(spec)


class Mix(Section):
    source: tuple[SourceSpec, ...]


@pytest.mark.parametrize(
    ("sources", "told"),
    [
        ([{"adapter": "dclm", "seed": -1}], "source.seed: Input should be greater"),
        (
            ["a", {"path": "b", "wieght": 1}],
            "source[1].wieght: unknown key. Did you mean `weight`?",
        ),
        ([{"path": "a", "min": 1}], "Did you mean `source.filters.min`?"),
        (
            [{"path": "a", "filters": {"mni": 1}}],
            "source.filters.mni: unknown key. Did you mean `m",
        ),
        ([{"path": "a", "filters": [{"min": 1}, {"min": "x"}]}, "b"], "source[0].filters[1].min: "),
        ([{"path": "a", "filters": [{"column": "x"}]}], "source.filters: has no condition"),
        ([{"path": "a", "filters": {"min": 2, "max": 1}}], "`min` (2) is above `max` (1)"),
        ([{"path": "a", "filters": {"one_of": ["sv", False]}}], "Put texts in quotes"),
        ([{"path": "a", "filters": {"equals": ["x"]}}], "source.filters.equals: expected a text"),
        ([{"path": "a", "name": "a-b"}], "source.name: 'a-b' is not made of letters, digits and"),
        ([{"path": "a", "weight": 0}], "source.weight: Input should be greater than 0"),
        ([{"path": "a", "config": 2024}], "source.config: expected text, got the number 2024"),
        ([{"path": "a", "config": "b", "prefix": "c"}], "both choose the files"),
        ([{"path": "a", "prefix": "../b"}], "leads out of the source"),
        ([{"path": "a", "validation_split": "train"}], "are both train"),
        ([{"path": "a", "min_bytes": 1}], "an option of code_python. Set `adapter`"),
        ([{"path": ["https://b.org/a?s3cret"]}], "source.path: "),
        ([{"adapter": "fineweb"}], "Did you mean `fineweb_edu`?"),
        ([{"adapter": "dclm", "sites": ["a"]}], "of dclm are: min_fasttext, min_lang_score"),
        ([{"adapter": "stackexchange", "sites": [1]}], "source.sites: expected text"),
        (["code_python"], "code_python has no default repo"),
    ],
)
def test_a_bad_source_gets_one_line_with_its_place(sources, told):
    with pytest.raises(ValidationError) as error:
        Mix.model_validate(settings := {"source": sources})
    (line,) = describe_all(error.value.errors(), Mix, settings).splitlines()
    assert told in line and "s3cret" not in line


def test_a_word_that_is_both_an_adapter_and_a_folder(project):
    (project / "wikipedia").mkdir()
    with pytest.raises(TopkError, match=r"Write `\./wikipedia` or `{adapter: wikipedia}`"):
        SourceSpec.from_settings("wikipedia", origin="It")
