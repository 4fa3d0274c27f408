# One side of the comparison in docs/how-to/train-and-score.md: the careful rules, with substitutes and passages.
name: passages
source: karpathy/tinystories-gpt4-clean
vocabulary: {k: 300, substitute: broader, substitute_names: true, keep: passages, max_unk_share: 0.05}
model: {size: small, tokens: 40000000, seeds: [0, 1, 2]}
out: out/compare-rules/passages
