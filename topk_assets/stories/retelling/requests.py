"""What a model is asked: to retell a story, and then to mend the words that the lexicon lacks."""

import re
from collections.abc import Sequence
from functools import lru_cache
from importlib import resources
from typing import Any, NamedTuple

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from topk_assets.engine.errors import TopkError
from topk_assets.engine.manifest import fingerprint
from topk_assets.engine.patterns import placeholder_pattern
from topk_assets.recipe.retell import RetellSpec
from topk_assets.vocabulary.check import find_strays
from topk_assets.vocabulary.lexicon import Lexicon
from topk_assets.vocabulary.word_list import read_text

CUT_OFF, REFUSED, REJECTED = "length", "content_filter", "rejected"  # how a reply can finish
MOST_REJECTED = 5  # in a row. More is a fault of the settings, and not of those stories.

_CORRECTION = (
    "These are not in the list: {strays}\n"
    "Write the whole story again without them, and reply with the story alone."
)
_ALSO_CUT_OFF = "abort", "error", "model_length"  # as vLLM, OpenRouter and Mistral say it
_STRAYS_NAMED = 60
_PLACEHOLDER = re.compile(placeholder_pattern())
_STRAIGHT_QUOTES = str.maketrans("“”‘’", "\"\"''", "\r")
# So that a reply which loops comes to an end. A model that reasons first may need `options`.
_SPARE_TOKENS, _TOKENS_A_WORD = 2048, 4

Request = dict[str, Any]  # the body of a chat completion


class Reply(NamedTuple):
    text: str
    finish: str  # the server's `finish_reason`, or REJECTED with its reason as the text
    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def story(self) -> str:
        return self.text.translate(_STRAIGHT_QUOTES).strip()


class Requests:
    def __init__(self, spec: RetellSpec, lexicon: Lexicon, prompt: str) -> None:
        self.spec, self.lexicon = spec, lexicon
        self._template = _template(prompt)
        self._lists = {
            "words": " ".join(sorted(lexicon.forms)),
            "names": " ".join(sorted(lexicon.names)) or "none",
        }
        # Replies repeat the same few words, and checking them is most of our work.
        self._strays_of = lru_cache(1 << 16)(lambda word: list(find_strays(word, lexicon)))
        self._constraint: Request = {}
        if spec.grammar == "llama.cpp":
            self._constraint = {"grammar": lexicon.grammar()}
        elif spec.grammar == "vllm":
            self._constraint = {"structured_outputs": {"grammar": lexicon.grammar()}}
        # All that decides a reply, but for its story. Replies are stored under it.
        self.context = fingerprint(
            spec.model, spec.options, spec.grammar, prompt, self._lists, lexicon.symbols
        )[:16]

    def strays_in(self, reply: Reply) -> list[str]:
        story = reply.story
        found = [stray.text for each in map(self._strays_of, story.split()) for stray in each]
        found += (placeholder[0] for placeholder in _PLACEHOLDER.finditer(story))
        return list(dict.fromkeys(found))

    def is_due(self, replies: Sequence[Reply]) -> bool:
        """Only strays are corrected, so no other guard sends."""
        return len(replies) < self.spec.attempts and all(
            reply.finish not in (CUT_OFF, REFUSED, REJECTED) and self.strays_in(reply)
            for reply in replies
        )

    def next_request(self, story: str, replies: Sequence[Reply]) -> Request:
        prompt = self._template.render(story=story, **self._lists)
        messages = [{"role": "user", "content": prompt}]
        for reply in replies:
            correction = _CORRECTION.format(strays=" ".join(self.strays_in(reply)[:_STRAYS_NAMED]))
            messages.append({"role": "assistant", "content": reply.story})
            messages.append({"role": "user", "content": correction})
        request: Request = {"model": self.spec.model, "messages": messages, **self._constraint}
        if "max_tokens" not in self.spec.options:
            request["max_completion_tokens"] = _SPARE_TOKENS + _TOKENS_A_WORD * len(story.split())
        return request | self.spec.options


def read_prompt(path: str | None) -> str:
    """Ours, or the user's once it has been tried."""
    if path is None:
        return resources.files(__package__).joinpath("prompt.jinja").read_text("utf-8")
    prompt = read_text(path, "prompt").replace("\r\n", "\n")
    fix = "It may use {{ story }}, {{ words }} and {{ names }}, and must use the first."
    try:
        tried = _template(prompt).render(story="\0", words="a", names="Ann")
    except jinja2.TemplateError as error:
        line = f", line {error.lineno}" if isinstance(error, jinja2.TemplateSyntaxError) else ""
        raise TopkError(f"Cannot use the prompt {path}{line}: {error}\n{fix}") from None
    if "\0" not in tried:
        raise TopkError(f"The prompt {path} leaves out the story.\n{fix}")
    return prompt


def _template(prompt: str) -> jinja2.Template:
    return SandboxedEnvironment(undefined=jinja2.StrictUndefined).from_string(prompt)


def reply_in(completion: Any) -> Reply:
    """Raises ValueError for anything but the body of a chat completion."""
    try:
        choice, usage = completion["choices"][0], completion.get("usage") or {}
        message = choice["message"]
        finish = REFUSED if message.get("refusal") else choice.get("finish_reason") or "stop"
        finish = CUT_OFF if finish in _ALSO_CUT_OFF else finish
        text = message.get("content") or message.get("refusal") or ""
        counts = [min(abs(int(usage.get(name) or 0)), 1 << 40) for name in Reply._fields[2:]]
        # A server can end a reply in the middle of a character.
        return Reply(text.encode(errors="replace").decode(), ascii(finish).strip("'"), *counts)
    except (LookupError, TypeError, AttributeError, OverflowError) as error:
        raise ValueError("it is not a chat completion") from error
