"""`retellings`: a language model retells the stories that the rules cannot keep whole.

Of those stories, the ones with the lowest keys are sent. A key is a hash of the text, so they come
from across the source, and neither their order nor a larger budget changes which are among them.
Every reply is stored as it arrives, beside the store's files and out of its reach. The asset's own
files are made from those replies, so making it again sends only what has no reply yet.
"""

from __future__ import annotations

import glob
import json
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from topk_assets.assets.lexicon import LexiconStep
from topk_assets.assets.source import OnlySource
from topk_assets.engine.errors import TopkError, missing_extra
from topk_assets.engine.graph import Build, Markdown, Metadata, Step
from topk_assets.engine.manifest import Draft, fingerprint, seal
from topk_assets.engine.markdown import code_cell, table
from topk_assets.engine.paths import write_whole
from topk_assets.engine.progress import Progress, track
from topk_assets.engine.texts import Array
from topk_assets.recipe import Recipe
from topk_assets.report.show import FAILED_RETELLINGS, wrapped
from topk_assets.sources.rows import RowRange
from topk_assets.stories.documents import EXAMPLES
from topk_assets.stories.judge import Judge
from topk_assets.stories.retelling.batches import RequestId, read_replies, reply_line
from topk_assets.stories.retelling.kept import SCHEMA, KeptRetellings
from topk_assets.stories.retelling.replies import DATABASE, FOLDER, Replies, keys_of, open_replies
from topk_assets.stories.retelling.requests import Reply, Requests, read_prompt
from topk_assets.stories.retelling.verdicts import FAILURES, verdict_on
from topk_assets.vocabulary.rewriter import KEPT, VERDICT_NAMES, count_placeholders

if TYPE_CHECKING:
    from topk_assets.stories.retelling.server import Conversation

log = logging.getLogger(__name__)

KEPT_FILE, EXAMPLES_FILE = f"{FOLDER}/kept.arrow", f"{FOLDER}/examples.json"
REPLIES_FILE, PROMPT_FILE = f"{FOLDER}/replies.jsonl", f"{FOLDER}/prompt.jinja"
ANYWAY = "`topk retell RECIPE --anyway`"

_FIRST_STORIES, _LEAST_ACCEPTED = 40, 0.1
_ROWS_A_BATCH = 1024
_KEPT_SHOWN = 3


class Retellings(Step):
    name = "retellings"
    version = 3  # raise it when a guard changes, so that the stored replies are judged anew
    description = "A language model's retellings, inside the lexicon, of stories with holes."
    group = "corpus"
    kinds = ("python", "openai")

    def __init__(
        self,
        recipe: Recipe,
        source: OnlySource,
        lexicon: LexiconStep,
        leader: Retellings | None = None,
    ) -> None:
        """With a `leader`, a study's smallest arm, it sends only stories that the leader does."""
        assert recipe.retell
        self.recipe, self.spec, self.place = recipe, recipe.retell, lexicon.place
        self.source, self.lexicon, self.leader = source, lexicon, leader
        self.sources, self.inputs = [source], [lexicon, leader] if leader else [lexicon]
        self.cleaning = Judge.of(recipe, source.spec)
        self.uncapped = lexicon.spec.model_copy(
            update={"max_unk": None, "max_unk_share": None, "placeholders": True}
        )
        asked = self.spec.model_dump(exclude={"url", "concurrency", "prompt"})
        self.settings = asked, self.uncapped.rewrite_settings, self.cleaning.settings
        self.indirect_settings = self.spec.prompt, recipe.limit
        self.anyway = False  # the user has asked for what is otherwise refused as a waste
        self._chosen: Chosen | None = None
        self._work: Work | None = None

    @cached_property
    def prompt(self) -> str:
        return read_prompt(self.spec.prompt)

    @property
    def has_replies(self) -> bool:
        return any((self.recipe.folder / name).exists() for name in (DATABASE, REPLIES_FILE))

    def stamp(self) -> object:
        return fingerprint(self.prompt, self.lexicon.given.tables_digest)

    def content(self, build: Build) -> object:
        rows = [each.fingerprint for each in self.source.shards(build).values()]
        return self.stamp(), self.source.version, rows

    def make(self, build: Build) -> Draft:
        with self.opened(build) as work:
            if any(work.due()):
                self.refuse_to_buy_again(build, work)
                self._send(work)
            return self._write(work, build.store.scratch())

    @contextmanager
    def opened(self, build: Build) -> Iterator[Work]:
        """The chosen stories with their replies. Nothing is sent."""
        if self._work:  # a later arm asks which stories this one has
            yield self._work
            return
        requests = Requests(self.spec, self.lexicon.read(build), self.prompt)
        folder = build.store_of(self).root
        with open_replies(folder) as replies:
            # It may be a mirror's or the Hub's. Read every time, since a reading can be cut short.
            if (folder / REPLIES_FILE).exists():
                for id, reply in read_replies(folder / REPLIES_FILE):
                    if isinstance(reply, Reply):
                        replies.add(*id, reply)
            self._work = Work(requests, replies, partial(self._choose, build, requests, replies))
            try:
                yield self._work
            finally:
                self._work = None

    def refuse_to_buy_again(self, build: Build, work: Work) -> None:
        """Before the first request in a context. It also keeps the lexicon that replies are in."""
        store, contexts = build.store_of(self), work.replies.contexts()
        if work.requests.context not in contexts and not self.anyway:
            if contexts:
                earlier, count = next(iter(contexts.items()))
                raise TopkError(
                    f"{store.root / DATABASE} has replies for {count:,} stories, but under another "
                    "lexicon, model, prompt, `options` or `grammar`, so up to "
                    f"{self.spec.stories:,} stories would be sent again. Nothing was sent.\n"
                    "To keep them, undo that change, or if the lexicon changed with the source, "
                    f"set `vocabulary.lexicon` to {store.root / FOLDER}/lexicon-{earlier}.json "
                    "and build once with --replace.\n"
                    f"To send them again, run {ANYWAY}."
                )
            before = store.installed().get(self.name)
            if before and before.facts["sent"]:
                raise replies_are_gone(store.root)
            _refuse_if_moved_aside(build.store.root, store.root)
        lexicon = store.root / FOLDER / f"lexicon-{work.requests.context}.json"
        if not lexicon.exists():
            write_whole(lexicon, self.lexicon.json(build).encode())

    def _send(self, work: Work) -> None:
        if not self.spec.url:
            raise TopkError(
                f"{sum(1 for _ in work.due()):,} stories of {self.recipe.name} await a reply, and "
                "the recipe has no `retell.url`.\nSet it, or use `topk retell RECIPE` with "
                "--write-batch and --read-batch."
            )
        if not find_spec("openai"):
            raise missing_extra("Retelling through a server", "retell")
        from topk_assets.stories.retelling.server import converse

        verdicts, progress = Counter[str](), Progress("retelling", len(work.chosen.keys), "stories")
        is_resumed = work.requests.context in work.replies.contexts()

        def hold(story: Story) -> Conversation:
            while work.requests.is_due(story.replies):
                reply = yield work.requests.next_request(story.text, story.replies)
                story.replies.append(reply)
                work.replies.add(work.requests.context, story.key, len(story.replies), reply)
            count(story)
            progress.done += 1

        def count(story: Story) -> None:
            verdicts[work.verdict(story)] += 1
            progress.doing = f"retelling, {verdicts[KEPT] / verdicts.total():.0%} accepted"

        def conversations() -> Iterator[Conversation]:
            for story in work.stories():
                if work.requests.is_due(story.replies):
                    if not (self.anyway and is_resumed):  # new settings have yet to be tried
                        _stop_if_futile(verdicts)
                    yield hold(story)
                else:
                    count(story)
                    progress.total = (progress.total or 1) - 1

        with progress, work.replies.keeping_room(self.spec.concurrency):
            converse(self.spec, conversations(), has_worked=is_resumed)

    def _choose(self, build: Build, requests: Requests, replies: Replies) -> Chosen:
        """Those that have been sent, and then the lowest keys until the budget is spent."""
        if self._chosen:
            return self._chosen
        among = None
        if self.leader:
            with self.leader.opened(build) as first:
                among = first.chosen.keys
        sent = replies.stories(requests.context)
        lacking = max(self.spec.stories - len(sent), 0)
        judge = replace(self.lexicon.rewriting(build, self.cleaning), vocabulary=self.uncapped)
        ranges = list(self.source.shards(build).values())
        # Only the rows with the lowest keys are put to the rules, and more if too few are hard.
        share = 1 if among is not None else 2 * lacking / max(sum(rows.count for rows in ranges), 1)
        while True:
            folder, highest = build.store.scratch(), int(min(share, 1) * (2**64 - 1)) - 2**63
            highest = min(highest, 2**63 - 1)
            tasks = [(rows, folder / str(number)) for number, rows in enumerate(ranges)]
            found = build.workers.map(partial(_find_hard, judge, highest, sent, among), tasks)
            found = track(found, "choosing what to retell", (r.count for r in ranges), "rows")
            keys = np.unique(np.concatenate(list(found)))
            was_sent = np.isin(keys, sent)
            if (~was_sent).sum() >= lacking or share >= 1:
                break
            share *= 4
        keys = np.union1d(keys[was_sent], keys[~was_sent][:lacking])
        self._chosen = Chosen(keys, [path for _, path in tasks])
        return self._chosen

    def _write(self, work: Work, folder: Path) -> Draft:
        (folder / FOLDER).mkdir()
        (folder / FAILED_RETELLINGS).parent.mkdir()
        facts = Counter(dict.fromkeys(("sent", "accepted", "requests", *Reply._fields[2:]), 0))
        kept, examples = list[dict[str, Any]](), list[dict[str, str]]()
        with (
            pa.ipc.new_stream(str(folder / KEPT_FILE), SCHEMA) as kept_file,
            (folder / REPLIES_FILE).open("w") as replies_file,
            (folder / FAILED_RETELLINGS).open("w") as failed_file,
        ):
            for story in work.stories():
                for attempt, reply in enumerate(story.replies, 1):
                    id = RequestId(work.requests.context, story.key, attempt)
                    replies_file.write(reply_line(id, reply))
                    facts.update(requests=1, prompt_tokens=reply.prompt_tokens)
                    facts.update(completion_tokens=reply.completion_tokens)
                verdict, last = work.verdict(story), story.replies[-1]
                facts.update(["sent", "accepted" if verdict == KEPT else verdict])
                if verdict == KEPT:
                    facts[f"accepted_at_attempt_{len(story.replies)}"] += 1
                    kept.append({"key": story.key, "text": last.story, "n_oov": story.n_oov})
                    if len(examples) < _KEPT_SHOWN:
                        examples.append({"original": story.text, "text": last.story})
                elif facts[verdict] <= EXAMPLES:
                    row = {"reason": verdict, "id": story.id, "text": story.text, "symbols": ""}
                    row |= {"reply": last.story, "strays": work.requests.strays_in(last)}
                    failed_file.write(json.dumps(row) + "\n")
                if len(kept) == _ROWS_A_BATCH:
                    kept_file.write_batch(pa.RecordBatch.from_pylist(kept, SCHEMA))
                    kept.clear()
            kept_file.write_batch(pa.RecordBatch.from_pylist(kept, SCHEMA))
        (folder / EXAMPLES_FILE).write_text(json.dumps(examples, indent=1))
        (folder / PROMPT_FILE).write_bytes(self.prompt.encode())
        log.info(f"retellings: accepted {facts['accepted']:,} of {facts['sent']:,}")
        return seal(folder, {"model": self.spec.model, **dict(sorted(facts.items()))})

    def kept(self, build: Build) -> KeptRetellings:
        [(path, digest)] = build.files([self], KEPT_FILE).items()
        return KeptRetellings(path, digest)

    def examples(self, build: Build) -> list[dict[str, str]]:
        return list(json.loads(build.path(self, EXAMPLES_FILE).read_bytes()))

    def summary(self, build: Build) -> Iterator[str]:
        facts = build.facts(self)
        failed = ", ".join(f"{facts[why]:,} {why}" for why in FAILURES if why in facts)
        yield (
            "  retellings  {accepted:,} of {sent:,} accepted, in {requests:,} requests of "
            "{prompt_tokens:,} tokens in and {completion_tokens:,} out"
        ).format_map(facts) + (f"; failed: {failed}" if failed else "")

    def metadata(self, build: Build) -> Metadata:
        facts = build.facts(self)
        rows = [[why, facts[why], code_cell(FAILURES[why])] for why in FAILURES if why in facts]
        shown = [
            f"**{title}**\n\n{wrapped(example[column])}"
            for example in self.examples(build)
            for title, column in (("As it was", "original"), ("Retold", "text"))
        ]
        return {
            "failures": Markdown(table(["Failed as", "Stories", "Meaning"], rows)),
            "examples": Markdown("\n\n".join(shown) or "None was accepted."),
        }


def _stop_if_futile(verdicts: Counter[str]) -> None:
    settled = verdicts.total()
    if settled < _FIRST_STORIES or verdicts[KEPT] >= _LEAST_ACCEPTED * settled:
        return
    failed = ", ".join(f"{n:,} {why}" for why, n in verdicts.most_common() if why != KEPT)
    raise TopkError(
        f"Only {verdicts[KEPT]:,} of the first {settled:,} retellings were accepted "
        f"({failed}), so no more are sent.\nTry a larger `retell.model`, a `retell.grammar` or "
        f"a larger k. To go on as it is, run {ANYWAY}."
    )


def _refuse_if_moved_aside(root: Path, folder: Path) -> None:
    """A default folder is renamed when its source is, and `folder`, in it, then starts empty."""
    for earlier in sorted(root.parent.glob(f"{glob.escape(root.name)}-earlier[0-9]*")):
        if (earlier / folder.relative_to(root) / DATABASE).exists():
            raise TopkError(
                f"The earlier build, now in {earlier}, has replies that might be bought again. "
                f"Nothing was sent.\nTo use those that fit, move it back in place of {root} and "
                f"build with --replace. To send new requests, run {ANYWAY}."
            )


def replies_are_gone(folder: Path) -> TopkError:
    return TopkError(
        f"{folder} had replies, and {DATABASE} is gone, so they would be bought again.\n"
        f"Put it back, or the {REPLIES_FILE} of a mirror or the Hub. Or run {ANYWAY}."
    )


class Chosen(NamedTuple):
    keys: Array  # sorted
    files: list[Path]  # with their stories among others, in reading order


class Story(NamedTuple):
    id: int
    key: int
    text: str
    n_oov: int
    place: int  # among the chosen keys
    replies: list[Reply]


@dataclass
class Work:
    requests: Requests
    replies: Replies
    choose: partial[Chosen]

    @property
    def chosen(self) -> Chosen:
        return self.choose()

    def stories(self) -> Iterator[Story]:
        """Each chosen story once, from disk, with the replies that it has so far."""
        (keys, files), attempts = self.chosen, self.requests.spec.attempts
        is_new, context = np.ones(len(keys), np.bool_), self.requests.context
        for path in files:
            with pa.OSFile(str(path)) as file:
                for batch in pa.ipc.open_stream(file):
                    for row in batch.filter(np.isin(batch["key"], keys)).to_pylist():
                        place = int(keys.searchsorted(row["key"]))
                        if is_new[place]:
                            is_new[place] = False
                            replies = self.replies.to(context, row["key"])[:attempts]
                            yield Story(**row, place=place, replies=replies)

    def due(self) -> Iterator[Story]:
        return (story for story in self.stories() if self.requests.is_due(story.replies))

    def verdict(self, story: Story) -> str:
        """On a story that is no longer due."""
        if not self._verdicts[story.place]:
            last, forms = story.replies[-1], self.requests.lexicon.forms
            strays = self.requests.strays_in(last)
            self._verdicts[story.place] = verdict_on(story.text, last, strays, forms)
        return str(self._verdicts[story.place])

    @cached_property
    def _verdicts(self) -> Array:
        return np.full(len(self.chosen.keys), None)


def _find_hard(
    judge: Judge, highest: int, sent: Array, among: Array | None, task: tuple[RowRange, Path]
) -> Array:
    """Write the stories that the rules would leave with a placeholder, and return their keys."""
    rows, path = task
    assert judge.rewriter
    found, first_id = [np.zeros(0, np.int64)], rows.start
    schema = SCHEMA.append(pa.field("id", pa.int64()))
    with pa.ipc.new_stream(str(path), schema) as file:
        for batch in rows.read(judge.batch_size):
            cleaned = judge.clean(batch, held_out=False)
            keys, ids = keys_of(cleaned.texts), first_id + np.flatnonzero(cleaned.is_kept)
            is_low = keys <= highest if among is None else np.isin(keys, among)
            wanted = np.flatnonzero(is_low | np.isin(keys, sent))
            texts = cleaned.texts.take(wanted)
            result = judge.rewriter.rewrite(texts, keep_dropped=True)
            verdicts = VERDICT_NAMES[result.verdicts]
            has_holes = (verdicts == KEPT) & (count_placeholders(result.stories) > 0)
            columns = [keys[wanted], texts, result.stories["n_oov"].cast(pa.int32()), ids[wanted]]
            hard = pa.record_batch(columns, schema).filter(has_holes | (verdicts == "invalid"))
            file.write_batch(hard)
            found.append(np.array(hard["key"]))
            first_id += len(batch)
    return np.concatenate(found)
