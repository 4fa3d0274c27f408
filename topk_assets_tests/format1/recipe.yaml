name: stored
source: stories.jsonl
vocabulary: {k: 200, max_unk: 20}
tokenizer: {vocab_size: 600}
blocks: {seq_len: 32, num_shards: 2}
perturbations: {languages: [reverse_full]}
val_frac: 0.1
shard_size: 25
workers: 1
out: stored
