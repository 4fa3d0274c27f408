# A billion tokens from seven pretraining corpora. The weights are an example, not a finding.
name: seven-source-mix
total_tokens: 1000000000
source:
  - {adapter: fineweb_edu, weight: 0.35, min_edu_score: 3}
  - {adapter: dclm, weight: 0.25}
  - {adapter: cosmopedia, weight: 0.12}
  - {adapter: finemath, weight: 0.08}
  - {adapter: wikipedia, weight: 0.08, per_shard_cap_tokens: 20000000}
  - adapter: stackexchange
    weight: 0.05
    sites: [math, physics, stackoverflow]
    per_shard_cap_tokens: 20000000
  # Name a repo or folder of .jsonl.zst files with `text`, `score` and `length_bytes`.
  - {adapter: code_python, weight: 0.07, path: your-org/python-code}
clean: {deduplicate: true}
tokenizer: {kind: bpe, vocab_size: 32768}
blocks: {seq_len: [2048], num_shards: 64}
val_frac: 0.002
