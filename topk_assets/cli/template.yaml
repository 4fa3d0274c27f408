# What to build. Run `dagster asset materialize --select blocks512`, or `topk build topk.yaml`.
# Relative paths start from the folder that the command runs in.
name: tinystories-top300

# A Hub dataset, or a file, folder, glob or URL of Parquet, JSON, CSV or text. For your own
# files, replace this whole section with one line, such as  source: my/stories
source:
  path: karpathy/tinystories-gpt4-clean
  # As its card advises: the first 10,000 rows are left for testing, and the next are validation.
  validation_rows: [10000, 20000]
  rows: [20000, null]  # null is the end
  credit: TinyStories, by Ronen Eldan and Yuanzhi Li (2023)

# clean: {whitespace: true, min_chars: 20, language: en, deduplicate: true, decontaminate: true}

# Leave `vocabulary` out to keep every word.
vocabulary:
  k: 300            # lemmas
  max_unk: 8        # a story that needs more <UNK>s than this is dropped
  rules: careful    # `original`, with no substitutes, gives the research script's data
  n_names: 50       # the most frequent names are kept; the others become <NAME_n>
  substitute: broader     # `tiny` becomes `small`, and `owl` `bird`; this doubles the stories kept
  substitute_names: true  # another name becomes one of those, where its pronoun is known
  # To keep twice the words again, as parts of stories, replace `max_unk` with these two:
  # keep: passages
  # max_unk_share: 0.05

# Or use an existing one:  tokenizer: openai-community/gpt2
tokenizer:
  kind: bpe         # or word, rustbpe, bytes
  vocab_size: 4096  # at most, plus a pad token; training stops when no pair is left to merge

blocks:
  seq_len: [512]    # one asset for each length: blocks512, blocks1024, ...
  num_shards: 16    # a multiple of GPUs x loader workers
  shuffle_seed: 0

# To compare several k, with the same size, validation stories and tokenizer:
# study: {k: [200, 300, 1000], match: tokens, control: true}

# For `dagster asset materialize --select scores`, which trains first:
# model: {size: tiny, seeds: [0, 1, 2]}

# val_frac: 0.005   # without validation_rows, the share held out, by a hash of each story
shard_size: 100000  # source stories in each partition of `stories`
# limit: 20000      # only the first stories, for a trial
out: out/tinystories-top300

# With `hub`, the publish job and the schedule upload three repos. They are private by default.
# hub: {user: my-org, public: false}
schedule: "0 3 * * *"  # cron, in UTC; stopped until you turn it on in the UI
