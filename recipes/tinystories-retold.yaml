# TinyStories retold in its 300 most frequent lemmas, with no placeholder.
# `topk retell recipes/tinystories-retold.yaml --dry-run` shows the cost first.
name: tinystories-retold300
source: karpathy/tinystories-gpt4-clean
vocabulary: {k: 300, placeholders: false}
retell:
  url: http://localhost:8000/v1  # any OpenAI-compatible server; its key comes from OPENAI_API_KEY
  model: my-model                # as the server names it
  stories: 50000                 # the most that are ever sent
blocks: {seq_len: [512]}
