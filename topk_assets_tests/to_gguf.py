"""Converts a SmolLM2 of any size for llama.cpp, whose conda-forge build has no converter.

python -m topk_assets_tests.to_gguf FOLDER FILE.gguf
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
import safetensors


def convert(folder, out):
    config = json.loads((folder / "config.json").read_bytes())
    heads, shared_heads = config["num_attention_heads"], config["num_key_value_heads"]
    writer = gguf.GGUFWriter(out, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(shared_heads)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids, added = tokenizer["model"]["vocab"], {token["id"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in added else gguf.TokenType.NORMAL for n in range(len(ids))]
    )
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in safetensors.deserialize((folder / "model.safetensors").read_bytes()):
        raw = np.frombuffer(stored["data"], np.uint8)
        weights = gguf.dequantize(raw, gguf.GGMLQuantizationType[stored["dtype"]])
        if count := {"q_proj": heads, "k_proj": shared_heads}.get(name.split(".")[-2]):
            # The rotary embedding pairs neighbouring rows here, and a head's two halves there.
            weights = weights.reshape(count, 2, -1, config["hidden_size"]).swapaxes(1, 2)
        weights = weights.reshape(stored["shape"])
        kind = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
        renamed = names.get_name(name, try_suffixes=[".weight"])
        writer.add_tensor(renamed, gguf.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
