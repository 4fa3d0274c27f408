# What to build. Run `dagster asset materialize --select blocks512`, or `topk build`.
# Relative paths start from the folder that the command runs in.
name: tinystories-top300

# A Hub dataset, or a file, folder, glob or URL of Parquet, JSON, CSV or text, such as my/stories.
# This one comes with its credit, and with the test and validation rows that its card reserves.
source: karpathy/tinystories-gpt4-clean

# clean: {whitespace: true, min_chars: 20, language: en, deduplicate: true, decontaminate: true}

# Leave `vocabulary` out to keep every word.
vocabulary:
  k: 300            # lemmas
  max_unk: 8        # a story that needs more <UNK>s than this is dropped
  rules: careful    # `original`, with no substitutes, gives the research script's data
  # n_names: 50     # the most frequent names are kept; the others become <NAME_n>
  substitute: broader     # `tiny` becomes `small`, and `owl` `bird`; this doubles the stories kept
  substitute_names: true  # another name becomes one of those, where its pronoun is known
  # To keep twice the words again, as parts of stories, replace `max_unk` with these two:
  # keep: passages
  # max_unk_share: 0.05

# To have a language model retell the stories that would be dropped or hold a placeholder:
# retell: {url: "http://localhost:8000/v1", model: my-model, stories: 50000}

# Or use an existing one:  tokenizer: openai-community/gpt2
tokenizer:
  kind: bpe         # or word, rustbpe, bytes
  vocab_size: 4096  # at most, plus a pad token; training stops when no pair is left to merge

blocks:
  seq_len: [512]    # one asset for each length: blocks512, blocks1024, ...
  # num_shards: 64  # equal files; unless set, 16, or fewer for a small corpus
  shuffle_seed: 0

# To compare several k, with the same size, validation stories and tokenizer:
# study: {k: [200, 300, 1000], match: tokens, control: true}

# For `dagster asset materialize --select scores`, which trains first:
# model: {size: tiny, seeds: [0, 1, 2]}

# val_frac: 0.01    # hold out this share of the stories, by a hash of each
shard_size: 100000  # source stories in each partition of `stories`
# limit: 20000      # only the first stories, for a trial
# out: data/top300  # unless set, out/<name>

# With `hub`, the publish job and the schedule upload three repos. They are private by default.
# hub: {user: my-org, public: false}
schedule: "0 3 * * *"  # cron, in UTC; stopped until you turn it on in the UI
