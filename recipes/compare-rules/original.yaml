# One side of the comparison in docs/how-to/train-and-score.md: the research script's rules.
name: original
source: karpathy/tinystories-gpt4-clean
vocabulary: {k: 300, rules: original}
model: {size: small, tokens: 40000000, seeds: [0, 1, 2]}
out: out/compare-rules/original
