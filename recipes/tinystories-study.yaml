# How does k change what a model learns? `dagster asset materialize --select scores` answers.
name: tinystories-study
source: karpathy/tinystories-gpt4-clean
clean: {decontaminate: true}
vocabulary: {substitute: broader, substitute_names: true}
study: {k: [200, 300, 500, 1000], match: tokens, control: true}
model: {size: small, seeds: [0, 1, 2]}
