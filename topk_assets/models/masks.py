"""Which tokens may come next, by llguidance and the lexicon's grammar.

llguidance says which tokens can still lead to an allowed text. We also need those after which the
text is allowed as it stands, which is so exactly if a space could follow. So it is given each token
twice, the second time with a space after it, and one mask answers both questions.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any

import llguidance
import llguidance.hf
import numpy as np
from llguidance.gbnf_to_lark import gbnf_to_lark
from numpy.typing import NDArray

from topk_assets.engine.errors import TopkError
from topk_assets.tokens.byte_level import is_placeholder
from topk_assets.vocabulary.dictionary import SYMBOLS
from topk_assets.vocabulary.grammar import JOINTS, LONGEST_PLACEHOLDER, gbnf, spellings
from topk_assets.vocabulary.lexicon import Lexicon

Mask = NDArray[np.bool_]

_END, _FIRST_TOKEN = 256, 257  # in llguidance's vocabulary, which opens with the bytes
_NO_LIMIT = 10**9  # its limits guard a server against grammars from strangers
_DIVIDER = re.compile("|".join(map(re.escape, {*SYMBOLS, " ", "\n"} - {*JOINTS})).encode())


def token_bytes(tokenizer: Any) -> list[bytes]:
    """What each token of a transformers tokenizer writes. Special tokens write nothing."""
    try:
        read = llguidance.hf.from_tokenizer(tokenizer, slices=[])
    except ValueError as error:
        raise TopkError(
            f"Cannot tell what the tokens of this {type(tokenizer).__name__} write: {error}\n"
            "Give the result of AutoTokenizer.from_pretrained, for a model whose tokens are bytes "
            "or fall back to bytes."
        ) from None
    written = [read.decode_bytes([token]) for token in range(read.vocab_size)]
    special = set(tokenizer.all_special_ids)
    for token, added in tokenizer.added_tokens_decoder.items():
        is_text = is_placeholder(added.content) or not (added.special or token in special)
        written[token] = added.content.encode() if is_text else b""
    return written


class _Vocabulary:
    """What `llguidance.TokenizerWrapper` asks of a tokenizer."""

    eos_token_id, bos_token_id, special_token_ids = _END, None, (_END,)

    def __init__(self, written: Sequence[bytes]) -> None:
        spaced = [each and each + b" " for each in written]
        self.tokens = [*(bytes([byte]) for byte in range(256)), b"<end>", *written, *spaced]

    def __call__(self, text: bytes) -> list[int]:
        return list(text)


class Masks:
    """A `text` here is read as if it came right after a word, so a fresh one opens with a space."""

    def __init__(self, lexicon: Lexicon, written: Sequence[bytes], *, placeholders: bool) -> None:
        self._written = written
        self._longest = max(len(w.encode()) for w in (*spellings(lexicon), LONGEST_PLACEHOLDER))
        lark = gbnf_to_lark(gbnf(lexicon, placeholders=placeholders, root="after-word"))
        self._matcher = llguidance.LLMatcher(
            llguidance.LLTokenizer(llguidance.TokenizerWrapper(_Vocabulary(written)), slices=[]),
            # Or where a word has only one ending, it would allow only one token for that.
            lark.replace("%llguidance {}", '%llguidance {"no_forcing": true}', 1),
            log_level=0,
            limits=llguidance.LLParserLimits(
                initial_lexer_fuel=_NO_LIMIT,
                step_lexer_fuel=_NO_LIMIT,
                max_lexer_states=_NO_LIMIT,
                max_grammar_size=_NO_LIMIT,
            ),
        )
        self._raise_any_error()
        self._divides = np.array([bool(_DIVIDER.match(each)) for each in written])
        self._fitting_afresh = cache(self._fitting_afresh_uncached)
        self._onward = lru_cache(1 << 17)(self._onward_uncached)

    def after(self, text: bytes, steps_left: int) -> tuple[Mask, bool]:
        """The tokens with which `text` can be whole within `steps_left`, and whether it is now."""
        tail = _tail(text)
        possible, finishing, is_whole = self._ask(tail)
        if steps_left > self._longest:  # enough for any word, even a byte at a time
            return possible, is_whole
        if steps_left > 1:
            # Thousands of tokens begin a word, and those that fit do so whatever came before.
            unfinished = possible & ~finishing
            afresh = unfinished if tail == b" " else unfinished & self._divides
            finishing |= afresh & self._fitting_afresh(steps_left)
            finishing |= self._fitting(tail, unfinished & ~afresh, steps_left)
        return finishing, is_whole

    def _fitting_afresh_uncached(self, steps_left: int) -> Mask:
        possible, finishing, _ = self._ask(b" ")
        return self._fitting(b" ", possible & ~finishing, steps_left)

    def _fitting(self, tail: bytes, unfinished: Mask, steps_left: int) -> Mask:
        fitting = np.zeros_like(unfinished)
        for token in np.flatnonzero(unfinished).tolist():
            fitting[token] = self._can_finish(tail + self._written[token], steps_left - 1)
        return fitting

    def _can_finish(self, text: bytes, steps_left: int) -> bool:
        onward = self._onward(_tail(text))
        if onward is None:
            return True
        return steps_left > 1 and any(self._can_finish(each, steps_left - 1) for each in onward)

    def _onward_uncached(self, tail: bytes) -> list[bytes] | None:
        """The texts that one more token can make, or None if one of them is whole."""
        possible, finishing, _ = self._ask(tail)
        if finishing.any():
            return None
        return [tail + self._written[token] for token in np.flatnonzero(possible).tolist()]

    def _ask(self, tail: bytes) -> tuple[Mask, Mask, bool]:
        self._matcher.reset()
        is_possible = self._matcher.try_consume_tokens(list(tail)) == len(tail)
        allowed = np.frombuffer(self._matcher.compute_logit_bias(), np.uint8) > 0
        if not is_possible:
            allowed[:] = False
        self._raise_any_error()
        size = len(self._written)
        possible, finishing = allowed[_FIRST_TOKEN : _FIRST_TOKEN + 2 * size].reshape(2, size)
        return possible, finishing, bool(allowed[ord(" ")])

    def _raise_any_error(self) -> None:
        if self._matcher.is_error():  # it never raises
            raise RuntimeError(f"llguidance failed on the grammar: {self._matcher.get_error()}")


def _tail(text: bytes) -> bytes:
    """Nothing before the last divider matters, so one matcher serves every row and beam."""
    *settled, last = _DIVIDER.split(text)
    return b" " + last if settled else last
