"""Retelling through a loopback server and through batch files."""

import json
import re
import shutil
import socket
import subprocess
import threading

import dagster as dg
import pytest
import yaml
from typer.testing import CliRunner

from topk_assets import check
from topk_assets.assets.run import build_recipe
from topk_assets.cli import app
from topk_assets.engine.errors import TopkError
from topk_assets.engine.store import verify
from topk_assets.publish.cards import recipe_in
from topk_assets_tests.definitions.instance import materialize, not_fresh, recorded
from topk_assets_tests.helpers import (
    SAMPLE,
    STORIES,
    build,
    digests,
    failure,
    kept,
    on_small_disk,
    read_json,
    recipe_for,
    wait_for,
    write_jsonl,
    write_recipe,
)
from topk_assets_tests.loopback_model import completion, serving, story_in, without_strays

pytest.importorskip("openai", reason="needs the retell extra")

WHOLE = {"placeholders": False}


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with serving() as server:
        yield server


def retelling(server, stories=20, **changes):
    url = {"url": server.url} if server else {}
    return {"retell": url | {"model": "m", "stories": stories} | changes, "vocabulary": WHOLE}


def topk(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def data(out):
    return {name: digest for name, digest in digests(out).items() if name.endswith(".parquet")}


def retold(out, split="*"):
    columns = (kept(out, split, column) for column in ("id", "original", "text", "retold"))
    return {
        id: (original, text) for id, original, text, is_so in zip(*columns, strict=True) if is_so
    }


def test_a_retelling_is_an_ordinary_row_of_its_story(server, tmp_path):
    by_rules = build(tmp_path / "rules", vocabulary={"max_unk": None})
    out = build(tmp_path / "out", **retelling(server))
    with_holes = {
        id
        for id, text in zip(kept(by_rules, column="id"), kept(by_rules), strict=True)
        if "<" in text
    }
    rows = retold(out)
    assert len(server.requests) == 20 and len(rows) > 15 and rows.keys() <= with_holes
    assert max(rows) - min(rows) > 100  # from across the source
    assert all(original == STORIES[id] for id, (original, _) in rows.items())
    assert retold(out, "validation").keys() == rows.keys() & {*kept(by_rules, "validation", "id")}
    assert not any("<" in text or check(text, out / "lexicon.json") for text in kept(out))
    assert kept(out, "train", "id") == sorted(kept(out, "train", "id")) and verify(out)[1] == []

    stats = read_json(out / "stats.json")["retellings"]
    assert (stats["stories"], stats["sent"], stats["prompt_tokens"]) == (len(rows), 20, 2000)
    assert f"`m` wrote {len(rows)} of these stories" in (out / "README.md").read_text()
    assert f"m retold {len(rows)} of" in (shown := topk("show", out, "-n", 200))
    assert shown.count("--- Retold as") == len(rows)


def test_without_placeholders_no_story_has_one(tmp_path):
    more = ["Zorblat saw a dog. The dog was big.", "Tom saw 1234567 dogs. The dogs were big."]
    source = write_jsonl(tmp_path / "a.jsonl", STORIES + more)
    for keep in ("stories", "sentences"):
        out = build(tmp_path / keep, source=source, vocabulary=WHOLE | {"keep": keep})
        assert kept(out) and not any("<" in text for text in kept(out))
    assert read_json(tmp_path / "stories/stats.json")["dropped"]["placeholder"] >= 2
    assert "The dogs were big." in kept(tmp_path / "sentences")


def test_strays_go_back_and_a_failure_is_left_to_the_rules(server, tmp_path):
    def answer(request):
        story, attempt = story_in(request), len(request["messages"]) // 2 + 1
        if len(story) % 3 == 0:
            return "The dog ran, " * 40 + "home."
        return without_strays(request) + (" Zebras <UNK_1>." if attempt <= len(story) % 3 else "")

    server.answer, changes = answer, retelling(server, attempts=2) | {"vocabulary": {}}
    build_recipe(recipe_for(out := tmp_path / "out", **changes), report=True)
    corrections = [
        each["messages"][2]["content"] for each in server.requests if each["messages"][1:]
    ]
    assert corrections and all("list: Zebras <UNK_1>\n" in each for each in corrections)
    stats = read_json(out / "stats.json")["retellings"]
    assert stats["accepted"] == stats["accepted_at_attempt_2"] > 0 and stats["retell_loops"]
    shown = topk("show", out, "--reason", "retell_strays", "-n", 1)
    assert re.search(r"To blame: Zebras.*--- The reply\n.* Zebras", shown, re.DOTALL)
    assert "The dog ran, The dog ran" in topk("show", out, "--dropped", "-n", 20)
    assert "retell_loops" in (out / "report.html").read_text()

    by_rules = build(tmp_path / "rules")
    left = dict(zip(kept(by_rules, column="id"), kept(by_rules), strict=True))
    both = dict(zip(kept(out, column="id"), kept(out), strict=True))
    assert both == left | {id: text for id, (_, text) in retold(out).items()}


def test_nothing_is_bought_twice(server, tmp_path):
    out = build(tmp_path / "out", **retelling(server, 10))
    build(out, **retelling(server, 30))
    assert len(server.requests) == len({*map(story_in, server.requests)}) == 30
    at_once = build(tmp_path / "at-once", **retelling(server, 30, concurrency=1))
    assert data(at_once) == data(out)

    off = retelling(None, 30)
    build(out, **off, shard_size=170, blocks={"seq_len": 64}, clean={"decontaminate": True})
    shutil.copytree(out / "retellings", tmp_path / "again/retellings", ignore=only_the_database)
    assert data(build(tmp_path / "again", **off, workers=2)) == data(at_once)
    assert len(server.requests) == 60


def only_the_database(folder, names):
    return [name for name in names if name != "replies.sqlite"]


def test_a_change_that_would_send_everything_again_says_so_first(server, tmp_path):
    source = write_jsonl(tmp_path / "a.jsonl", STORIES[:120])
    out = build(tmp_path / "out", source=source, **retelling(server))
    before, server.requests = digests(out), []
    write_jsonl(tmp_path / "a.jsonl", STORIES)
    message = failure(out, source=source, **retelling(server))
    assert "would be sent again" in message and not server.requests
    assert before.items() <= digests(out).items()

    same_words = {"lexicon": re.search(r"\S+lexicon-\w+\.json", message)[0], **WHOLE}
    build(out, source=source, **retelling(server, 25) | {"vocabulary": same_words}, replace=True)
    assert len(server.requests) == 5

    settings = retelling(server) | {"source": source, "replace": True}
    topk("retell", write_recipe("r.yaml", out, **settings), "--anyway")
    assert len(server.requests) == 25 and retold(build(out, **settings))
    assert len(server.requests) == 25
    shutil.rmtree(out / "retellings")
    assert "would be bought again" in failure(out, **settings)


def test_others_rebuild_from_the_hub_or_a_mirror_without_a_server(
    server, tmp_path, hub, monkeypatch
):
    monkeypatch.setenv("HF_TOKEN", hub.add_token("ada"))
    monkeypatch.setenv("OPENAI_API_KEY", "sk-s3cret")
    mirror, out = tmp_path / "mirror", tmp_path / "out"
    build_recipe(recipe_for(out, **retelling(server), mirror=str(mirror)), upload=True)
    assert server.keys == {"Bearer sk-s3cret"}
    published = hub.repo("ada/tiny").files
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    for content in (*written, *published.values()):
        assert b"s3cret" not in content and server.url.encode() not in content

    replies = published["retellings/replies.jsonl"]
    assert replies == (mirror / "retellings/replies.jsonl").read_bytes()
    (theirs := tmp_path / "theirs/retellings").mkdir(parents=True)
    (theirs / "replies.jsonl").write_bytes(replies)
    settings = recipe_in(published["README.md"].decode()) | {"source": str(SAMPLE), "workers": 1}
    (tmp_path / "card.yaml").write_text(yaml.safe_dump(settings))
    topk("build", "card.yaml", "--out", theirs.parent)
    assert data(theirs.parent) == data(out) and len(server.requests) == 20


def test_a_mirrors_replies_are_not_bought_after_their_reading_was_cut_short(server, tmp_path):
    whole = (
        build(tmp_path / "out", **retelling(server, 6)) / "retellings/replies.jsonl"
    ).read_text()
    (theirs := tmp_path / "theirs/retellings").mkdir(parents=True)
    (theirs / "replies.jsonl").write_text(whole[:-9])
    assert "line 6" in failure(theirs.parent, **retelling(server, 6))
    (theirs / "replies.jsonl").write_text(whole)
    assert retold(build(theirs.parent, **retelling(server, 6))) and len(server.requests) == 6


def test_a_default_folder_that_is_moved_aside_is_not_bought_again(server, tmp_path):
    source, out = write_jsonl(tmp_path / "a.jsonl", STORIES), tmp_path / "out"
    build(out, source=source, **retelling(server, 6))
    renamed = {"source": str((tmp_path / "a.jsonl").rename(tmp_path / "b.jsonl"))}
    with pytest.raises(TopkError, match="out-earlier1, has replies"):
        build_recipe(recipe_for(out, **renamed, **retelling(server, 6)), spare_others=True)
    shutil.rmtree(out)
    (tmp_path / "out-earlier1").rename(out)
    assert retold(build(out, **renamed, **retelling(server, 6), replace=True))
    assert len(server.requests) == 6


def test_a_models_path_is_not_published(tmp_path):
    with pytest.raises(TopkError, match="--served-model-name"):
        recipe_for(tmp_path, **retelling(None, model="/models/qwen"))
    assert recipe_for(tmp_path, **retelling(None, model="Qwen/Qwen3-8B:free")).retell


def test_a_story_is_data_in_the_users_prompt(server, tmp_path):
    odd = "The zebra said {{ 7*7 }} and {% raw %} to the dog."
    source = write_jsonl(tmp_path / "a.jsonl", [*STORIES, odd])
    (tmp_path / "mine.jinja").write_text(
        "Mine\n\n{{ words }}\n\n{{ names }}\n<story>\n{{ story }}\n</story>"
    )
    changes = retelling(
        server, 1000, prompt="mine.jinja", options={"temperature": 0.5}, grammar="vllm"
    )
    changes["vocabulary"] = WHOLE | {"symbols": "{}*"}
    build(tmp_path / "out", source=source, **changes)
    request = next(each for each in server.requests if "zebra said" in story_in(each))
    assert story_in(request) == odd and request["temperature"] == 0.5
    assert request["structured_outputs"]["grammar"].startswith("root ::=")
    for prompt, problem in ("{{ words }}", "leaves out the story"), ("\n{{ story", "line 2"):
        (tmp_path / "mine.jinja").write_text(prompt)
        assert problem in failure(tmp_path / "other", **changes)
    assert not (tmp_path / "other").exists()


@pytest.mark.parametrize("status", [400, 401, 404, 307])
def test_a_wrong_key_or_model_stops_at_the_first_request(server, tmp_path, monkeypatch, status):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-s3cret")
    body = {"error": {"message": "No such thing as sk-s3cret"}}
    server.answer = lambda _: (status, body, {"Location": f"{server.url}/elsewhere"})
    message = failure(tmp_path / "out", **retelling(server))
    assert f"HTTP {status}" in message and "No such thing as ***" in message
    assert len(server.requests) == 1


def test_a_wrong_address_is_not_retried(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://ada:s3cret@127.0.0.1:{closed.getsockname()[1]}/v1"
        message = failure(tmp_path / "out", **retelling(None, url=url))
    assert "cannot be reached" in message and "s3cret" not in message


def test_passing_faults_are_waited_out_and_one_rejection_costs_one_story(server, tmp_path):
    faults = iter([429, 503, None, 500, 400, 429])

    def answer(request):
        status = next(faults, None)
        return (
            (status, {"error": "no"}, {"Retry-After-Ms": "1"})
            if status
            else without_strays(request)
        )

    server.answer = answer
    stats = read_json(build(tmp_path / "out", **retelling(server)) / "stats.json")["retellings"]
    assert (stats["sent"], stats["retell_rejected"], len(server.requests)) == (20, 1, 24)


def test_a_run_whose_replies_fail_stops_early_and_stays_stopped(server, tmp_path):
    server.answer, changes = (
        lambda _: "I'm sorry.",
        retelling(server, 100, attempts=1, concurrency=2),
    )
    assert "retell_refusal" in failure(tmp_path / "out", **changes)
    assert 40 <= (sent := len(server.requests)) <= 42
    assert "--anyway" in failure(tmp_path / "out", **changes) and len(server.requests) == sent

    changes["retell"]["model"] = "larger"  # which takes --anyway, and must be tried as well
    recipe = write_recipe("r.yaml", tmp_path / "out", **changes)
    with pytest.raises(TopkError, match="no more are sent"):
        topk("retell", recipe, "--anyway")
    assert len(server.requests) <= sent + 42
    assert "0 of 64 accepted" in topk("retell", recipe, "--anyway")


def test_a_rejection_in_a_batch_neither_settles_all_nor_displaces_a_reply(server, tmp_path):
    recipe = write_recipe("r.yaml", tmp_path / "out", **retelling(None, 8))
    topk("retell", recipe, "--write-batch", "in.jsonl")
    rejected, answered = [], []
    for line in map(json.loads, (tmp_path / "in.jsonl").read_text().splitlines()):
        id, body = {"custom_id": line["custom_id"]}, completion(without_strays(line["body"]))
        rejected.append(id | {"response": {"status_code": 400}, "error": "max-model-len is 512"})
        answered.append(id | {"response": {"status_code": 200, "body": body}})

    def read(lines):
        (tmp_path / "out.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return topk("retell", recipe, "--read-batch", "out.jsonl")

    assert "max-model-len" in (said := read(rejected)) and "8 stories are due" in said
    assert "Nothing is due" in read(rejected[:2] + answered[:0:-1] + rejected[2:4])
    facts = read_json(build(tmp_path / "out", **retelling(None, 8)) / "stats.json")["retellings"]
    assert (facts["retell_rejected"], facts["prompt_tokens"]) == (1, 700)


def test_a_cut_line_of_a_batch_costs_no_other_reply(server, tmp_path):
    recipe = write_recipe("r.yaml", tmp_path / "out", **retelling(None, 8))
    topk("retell", recipe, "--write-batch", "in.jsonl")
    requests, lines = (tmp_path / "in.jsonl").read_text(), []
    for line in map(json.loads, requests.splitlines()):
        response = {"body": completion(without_strays(line["body"]))}
        lines.append(json.dumps({"custom_id": line["custom_id"], "response": response}))
    lines[2] = lines[2][:90]
    (tmp_path / "out.jsonl").write_text("\n".join(lines))
    with pytest.raises(TopkError, match=r"out.jsonl, line 3, .* 7 of its 8 lines were read"):
        topk("retell", recipe, "--read-batch", "out.jsonl", "--write-batch", "more.jsonl")
    assert not (tmp_path / "more.jsonl").exists()  # the whole file may still be had
    assert "1 stories are due" in topk("retell", recipe, "--dry-run")
    with pytest.raises(TopkError, match=r"line 1, .*\nGive the output file"):
        topk("retell", recipe, "--read-batch", "in.jsonl")


def test_batch_files_give_the_same_data_corrections_included(server, tmp_path):
    def answer(request):
        is_first = len(request["messages"]) == 1
        return without_strays(request) + (
            " Zebras." if is_first and len(story_in(request)) % 2 else ""
        )

    def run_batch(failing=0):
        lines = [json.loads(line) for line in (tmp_path / "in.jsonl").read_text().splitlines()]
        with open("replies.jsonl", "w") as file:
            for number, line in enumerate(lines):
                result = {
                    "response": {"status_code": 200, "body": completion(answer(line["body"]))}
                }
                if number < failing:
                    result = {"response": None, "error": {"code": "expired"}}
                file.write(json.dumps({"custom_id": line["custom_id"], **result}) + "\r\n\n")
        return lines

    recipe, out = write_recipe("r.yaml", tmp_path / "out", **retelling(None)), tmp_path / "out"
    dry = topk("retell", recipe, "--dry-run")
    assert "</story>" in dry and "20 stories are due: about" in dry
    assert "20 stories of tiny await a reply" in failure(out, **retelling(None))
    assert "Wrote 20 requests" in topk("retell", recipe, "--write-batch", "in.jsonl")
    first = run_batch(failing=2)
    both = "retell", recipe, "--read-batch", "replies.jsonl", "--write-batch", "in.jsonl"
    assert "Stored 18 new" in (said := topk(*both)) and "expired" in said
    assert {len(line["body"]["messages"]) for line in run_batch()} == {1, 3}
    topk(*both)
    run_batch()
    assert "Nothing is due" in topk(*both)

    server.answer = answer
    assert data(build(out, **retelling(None))) == data(
        build(tmp_path / "live", **retelling(server))
    )
    assert all(line["body"] in server.requests for line in first)
    with pytest.raises(TopkError, match="no file of our requests"):
        topk("retell", recipe, "--write-batch", recipe)


def test_two_stories_that_are_retold_alike_do_not_leak(server, tmp_path, monkeypatch):
    monkeypatch.setattr("topk_assets.assets.retellings.verdict_on", lambda *_: "kept")

    def answer(request):
        own = story_in(request)
        prompt = request["messages"][0]["content"].replace(own, STORIES[0])
        return f"{without_strays({'messages': [{'content': prompt}]})} {len(own)}."

    server.answer = answer
    for name, source in (
        ("drawn", str(SAMPLE)),
        ("named", {"path": str(SAMPLE), "rows": [50, None], "validation_rows": [0, 50]}),
    ):
        changes = retelling(server, 60) | {
            "vocabulary": {},
            "val_frac": 0.3 if name == "drawn" else None,
        }
        out = build(tmp_path / name, source=source, **changes)
        gives_way, stays = ("validation", "train") if name == "drawn" else ("train", "validation")
        assert retold(out, stays) and not retold(out, gives_way)


def test_the_arms_of_a_study_hold_the_same_retold_stories(server, tmp_path):
    study = {"k": [200, 300], "match": "stories", "control": True}
    out = build(tmp_path / "out", study=study, **retelling(server, 60))
    ids = [kept(out / arm, column="id") for arm in ("k200", "k300", "control")]
    assert ids[0] == ids[1] == ids[2] and len(retold(out / "k200")) > 40
    assert len({*map(story_in, server.requests)}) == 60 < len(server.requests)
    for arm in ("k200", "k300"):
        assert retold(out / arm) and verify(out / arm)[1] == []
        assert not any(check(text, out / arm / "lexicon.json") for text in kept(out / arm))


@pytest.mark.slow
def test_dagster_sends_only_for_an_asset_that_needs_it(server, project):
    recipe = recipe_for("out", **retelling(server))
    with dg.DagsterInstance.get() as instance:
        materialize(recipe, "lexicon", instance=instance)
        assert not server.requests
        materialize(recipe, instance=instance)
        assert not_fresh([recipe]) == set() and "Retold" in recorded("retellings")[0]["examples"]
        other_key = {"k": 250, "recipe": {"retell": {"attempts": 2}}}
        for trial in {"k": 250}, {"recipe": {"out": "elsewhere"}}, other_key:
            with pytest.raises(dg.Failure, match="would buy up to 20"):
                materialize(recipe, instance=instance, settings=trial)
        (project / "out").rename(project / "moved")
        with pytest.raises(dg.Failure, match="would be bought again"):
            materialize(recipe, instance=instance)
    assert len(server.requests) == 20


@pytest.mark.slow
def test_a_kill_loses_only_the_requests_in_flight(server, project):
    may_go_on = threading.Event()

    def answer(request):
        if len(server.requests) > 10:
            may_go_on.wait()
        return without_strays(request)

    server.answer, changes = answer, retelling(server, concurrency=1)
    process = subprocess.Popen(["topk", "build", write_recipe("r.yaml", "out", **changes)])
    wait_for(lambda: len(server.requests) == 11)
    process.kill()
    process.wait()
    may_go_on.set()
    build(project / "out", **changes)
    assert len(server.requests) == 21
    assert data(project / "out") == data(build(project / "whole", **changes))


@pytest.mark.slow
def test_a_full_disk_loses_no_reply(server, project):
    """The disk fills up with several requests in flight."""
    changes = retelling(server, 60, concurrency=8)
    write_recipe("r.yaml", "disk/out", **changes)
    result = on_small_disk(
        "900k",
        "! topk build r.yaml && mount -o remount,size=64m disk"
        " && topk build r.yaml && cp -r disk/out rerun",
    )
    assert "disk is full" in result.stderr and "Traceback" not in result.stderr
    assert len(server.requests) == 60
    assert data(project / "rerun") == data(build(project / "calm", **changes))


@pytest.mark.slow
def test_llama_cpp_answers_and_its_grammar_leaves_no_stray(llama_server, tmp_path):
    retell = {"url": f"{llama_server}/v1", "model": "smollm2", "stories": 2, "attempts": 1}
    retell |= {"grammar": "llama.cpp", "options": {"max_tokens": 12, "temperature": 0}}
    out = build(tmp_path / "out", vocabulary={"k": 100}, retell=retell)
    facts = read_json(out / "stats.json")["retellings"]
    assert facts["requests"] == 2 and 2 < facts["completion_tokens"] <= 24 and not retold(out)
    for line in (out / "retellings/replies.jsonl").read_text().splitlines():
        text = json.loads(line)["response"]["body"]["choices"][0]["message"]["content"]
        whole_words = text.rpartition(" ")[0]
        assert whole_words and not check(whole_words, out / "lexicon.json")
