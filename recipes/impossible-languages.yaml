# All 15 impossible languages, from 20,000 TinyStories under GPT-2's tokenizer.
# The hop languages need the `spacy` extra and its model: see docs/how-to/build-impossible-languages.md.
name: impossible-languages
source: karpathy/tinystories-gpt4-clean
# Or BabyLM:  source: {path: babylm, split: train_10M, validation_split: validation, separator: lines}
limit: 20000
shard_size: 2000  # tagging is slow, and each shard is a task that is kept once it is done
val_frac: 0.02
tokenizer: openai-community/gpt2
blocks: {seq_len: [1024], num_shards: 1}
perturbations:
  seeds: [0, 14]
  languages:
    - shuffle_control
    - shuffle_nondeterministic
    - shuffle_deterministic21
    - shuffle_deterministic57
    - shuffle_deterministic84
    - shuffle_local3
    - shuffle_local5
    - shuffle_local10
    - shuffle_even_odd
    - reverse_control
    - reverse_partial
    - reverse_full
    - hop_control
    - hop_tokens4
    - hop_words4
