"""A tokenizer folder that `AutoTokenizer` loads under transformers 4.45 and 5 alike.

What transformers 5 saves does not load under 4, so the config is written here.
"""

import json
from pathlib import Path

from tokenizers import Tokenizer

from topk_assets.tokenization.special import END

MODEL_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"


def save_tokenizer(tokenizer: Tokenizer, folder: Path) -> None:
    added = tokenizer.get_added_tokens_decoder()
    config = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "bos_token": END,
        "eos_token": END,
        "pad_token": END,
        "additional_special_tokens": [
            token.content
            for _, token in sorted(added.items())
            if token.special and token.content != END
        ],
        "model_max_length": 1024,
        "clean_up_tokenization_spaces": False,
        "model_input_names": ["input_ids", "attention_mask"],
    }
    folder.mkdir(parents=True, exist_ok=True)
    # Not Tokenizer.save, which reports a full disk as a bare Exception.
    (folder / MODEL_FILE).write_text(tokenizer.to_str(pretty=True), encoding="utf-8")
    (folder / CONFIG_FILE).write_text(json.dumps(config, indent=1))
