# TinyStories in its 1,000 most frequent lemmas.
name: tinystories-top1000
source: karpathy/tinystories-gpt4-clean
vocabulary: {k: 1000, max_unk: 8}
tokenizer: {kind: bpe, vocab_size: 4096}
blocks: {seq_len: [512]}
