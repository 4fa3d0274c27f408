# One side of the comparison in docs/how-to/train-and-score.md: the careful rules.
name: careful
source: karpathy/tinystories-gpt4-clean
vocabulary: {k: 300, rules: careful}
model: {size: small, tokens: 40000000, seeds: [0, 1, 2]}
out: out/compare-rules/careful
