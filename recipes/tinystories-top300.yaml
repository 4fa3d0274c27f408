# TinyStories in its 300 most frequent lemmas.
name: tinystories-top300
source: karpathy/tinystories-gpt4-clean
vocabulary: {k: 300, max_unk: 8}
tokenizer: {kind: bpe, vocab_size: 4096}
blocks: {seq_len: [512]}
