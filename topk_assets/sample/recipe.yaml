# The packaged sample: 170 model-written stories.
name: sample
source: topk_assets/sample
vocabulary: {k: 300, max_unk: 8}
val_frac: 0.32  # far more than a real corpus needs, to make 8 validation blocks of so few stories
shard_size: 50
blocks: {seq_len: [512]}
