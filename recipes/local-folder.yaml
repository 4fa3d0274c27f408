# Your own files in ./my-stories, in any of the formats of docs/how-to/read-your-own-text.md, with every word kept.
name: my-stories
source: ./my-stories
clean: {whitespace: true, min_chars: 20, language: en, deduplicate: true}
tokenizer: {kind: bpe, vocab_size: 8192}
blocks: {seq_len: [256]}
val_frac: 0.05
