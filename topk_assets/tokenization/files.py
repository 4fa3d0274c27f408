"""A tokenizer folder that `AutoTokenizer` loads under transformers 4.45 and 5 alike.

What transformers 5 saves does not load under 4, so the config is written here.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from tokenizers import Tokenizer

from topk_assets.errors import TopkError
from topk_assets.recipe import TokenizerSpec
from topk_assets.store import fingerprint
from topk_assets.tokenization.special import END

MODEL_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"


@dataclass(frozen=True)
class TokenizerFiles:
    model: str  # the content of tokenizer.json
    end_token: str

    @classmethod
    def read(cls, path: Path, end_token: str | None = None) -> Self:
        """A tokenizer.json or its folder. The end token is by default the config's, if any."""
        file = path / MODEL_FILE if path.is_dir() else path
        config = file.with_name(CONFIG_FILE)
        try:
            model = file.read_text(encoding="utf-8")
            if end_token is None and file.name == MODEL_FILE and config.exists():
                named = json.loads(config.read_bytes()).get("eos_token")
                end_token = named["content"] if isinstance(named, dict) else named
        except OSError as error:
            raise TopkError(
                f"Cannot read the tokenizer {error.filename}: {error.strerror}.\n"
                f"Set tokenizer.path (--tokenizer) to a {MODEL_FILE} or its folder."
            ) from None
        except (ValueError, KeyError, AttributeError) as error:
            raise TopkError(f"{file} or its {CONFIG_FILE} is not valid JSON: {error}") from None
        return cls(model, end_token or END)

    @classmethod
    def given(cls, spec: TokenizerSpec) -> Self | None:
        """The recipe's tokenizer, checked; None if it is one to train."""
        if not spec.path:
            return None
        files = cls.read(path := Path(spec.path).expanduser(), spec.eos_token)
        files.load(path)
        return files

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.model, self.end_token)

    def load(self, origin: object = "The tokenizer") -> Tokenizer:
        try:
            tokenizer = Tokenizer.from_str(self.model)
        except Exception as error:  # noqa: BLE001 (`tokenizers` raises nothing narrower)
            raise TopkError(f"{origin} is not a {MODEL_FILE}: {error}") from None
        if tokenizer.token_to_id(self.end_token) is None:
            added = tokenizer.get_added_tokens_decoder().values()
            special = ", ".join([token.content for token in added if token.special][:12])
            raise TopkError(
                f"{origin} has no token {self.end_token} to end documents with.\n"
                f"Set tokenizer.eos_token to one that it has. Special ones: {special or 'none'}."
            )
        return tokenizer

    def write(self, folder: Path) -> None:
        added: list[dict[str, Any]] = json.loads(self.model).get("added_tokens") or []
        config = {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": self.end_token,
            "eos_token": self.end_token,
            "pad_token": self.end_token,
            "additional_special_tokens": [
                token["content"]
                for token in added
                if token["special"] and token["content"] != self.end_token
            ],
            "model_max_length": 1024,
            "clean_up_tokenization_spaces": False,
            "model_input_names": ["input_ids", "attention_mask"],
        }
        folder.mkdir(parents=True, exist_ok=True)
        (folder / MODEL_FILE).write_text(self.model, encoding="utf-8")
        (folder / CONFIG_FILE).write_text(json.dumps(config, indent=1))
