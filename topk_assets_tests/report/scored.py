"""Made-up scores in the shape of scores.json, so that plots and pages need no training."""

import random

TOKENS = (2_000, 20_000, 200_000)
WORDS = {"the": 900, "dog": 120, "ran": 40, "under": 9}


def made_up_scores(names=("s-k100", "s-control"), seeds=2):
    draw = random.Random(0)

    def scored(loss, right):
        losses = {f"per_{unit}": loss + draw.random() / 4 for unit in ("token", "word", "byte")}
        share = {"accuracy": right + draw.random() / 20, "count": 80, "interval": [0.4, 0.9]}
        pairs = share | {"paradigms": {"agreement": share}}
        return {"loss": losses | {"per_placeholder": None}, "pairs": pairs}

    def model(name, number, seed):
        along = [
            {"tokens": tokens, **scored(6 - 1.5 * n + number / 2, 0.5 + n / 7)}
            for n, tokens in enumerate(TOKENS)
        ]
        curve = [
            {"tokens": at["tokens"], "training_loss": loss - 0.2, "validation_loss": loss}
            for at in along
            for loss in [at["loss"]["per_token"]]
        ]
        words = {
            word: {
                "count": count,
                "losses": [n + 5 - step + draw.random() for step in range(len(TOKENS))],
                "learned_at": None if word == "under" else 4000 * (n + 1 + seed + number),
            }
            for n, (word, count) in enumerate(WORDS.items())
        }
        about = {"name": f"{name}-{seed}", "dataset": name, "seed": seed, "tokenizer": "t"}
        about["size"] = "tiny"
        return about | along[-1] | {"curve": curve, "checkpoints": along, "words": words}

    return {
        "verdict": [],
        "comparisons": [],
        "arms": {},
        "text": {"dataset": names[0], "stories": 50, "fingerprint": "a"},
        "pairs": {"scored": 80, "in_files": {}, "left_out": {}, "fingerprint": "b"},
        "models": [model(name, n, seed) for n, name in enumerate(names) for seed in range(seeds)],
        "baselines": {"unigram": scored(6, 0.48), "bigram": scored(4, 0.6)},
    }
