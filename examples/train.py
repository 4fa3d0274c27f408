"""Train a tiny GPT-2 on a blocks folder. Run it again with the same --output_dir to resume."""

import argparse
import sys
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

from topk_assets import Lexicon, Tokenizer, TopkError, check
from topk_assets.loader import TorchBlockLoader, torch_loaders

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a blocks folder or a pinned hf:// address")
    parser.add_argument("--output_dir", required=True, type=Path)
    parser.add_argument("--steps", type=int, default=300, help="in all, counting earlier runs")
    parser.add_argument("--batch_size", type=int, default=4)
    args = parser.parse_args(argv)

    train, validation, data = torch_loaders(args.data, args.batch_size, labels="hf")
    folder, end = Path(data["tokenizer"]), data["eos_id"]
    tokenizer = Tokenizer(folder)
    print(f"{data['train_tokens']:,} training tokens, {len(train):,} steps an epoch")

    torch.manual_seed(0)
    shape = {"n_positions": data["seq_len"], "n_embd": 128, "n_layer": 2, "n_head": 4}
    tokens = {"vocab_size": data["vocab_size"], "bos_token_id": end, "eos_token_id": end}
    model = GPT2LMHeadModel(GPT2Config(**shape, **tokens, attn_pdrop=0.0)).to(DEVICE)
    model.loss_type = "ForCausalLM"  # transformers warns if left to guess
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    parts = {"loader": train, "model": model, "optimizer": optimizer}

    checkpoint, step = args.output_dir / "checkpoint.pt", 0
    args.output_dir.mkdir(parents=True, exist_ok=True)
    if checkpoint.exists():
        saved = torch.load(checkpoint, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        print(f"resuming after step {(step := saved['step'])}")

    while step < args.steps:
        for batch in train:  # the rest of an epoch
            torch.manual_seed(step := step + 1)  # so that dropout resumes exactly too
            loss = model(**{name: ids.to(DEVICE) for name, ids in batch.items()}).loss
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if step == 1 or step % 50 == 0 or step == args.steps:
                print(f"step {step}: train loss {loss.item():.3f}", flush=True)
                state = {name: part.state_dict() for name, part in parts.items()}
                torch.save({"step": step, **state}, draft := checkpoint.with_suffix(".partial"))
                draft.replace(checkpoint)
            if step == args.steps:
                break

    model.eval()
    print("validation loss:", f"{mean_loss(model, validation):.3f}" if validation else "no blocks")
    torch.manual_seed(0)
    start, length = torch.tensor([[end]], device=DEVICE), min(data["seq_len"], 128)
    options = {"min_length": length // 2, "max_length": length, "pad_token_id": end, "top_k": 0}
    [ids] = model.generate(start, attention_mask=torch.ones_like(start), do_sample=True, **options)
    sample = tokenizer.decode(ids)
    print(f"sample: {sample}\ninside the vocabulary: {share_inside(sample, folder)}")


@torch.no_grad()
def mean_loss(model: GPT2LMHeadModel, loader: TorchBlockLoader) -> float:
    total = tokens = 0
    for batch in loader:  # weighted, since the last batch can be short and padding has no label
        ids, labels = batch["input_ids"].to(DEVICE), batch["labels"].to(DEVICE)
        if count := int((labels[:, 1:] != -100).sum()):
            total, tokens = total + model(ids, labels=labels).loss.item() * count, tokens + count
    return total / tokens


def share_inside(text: str, tokenizer: Path) -> str:
    places = (tokenizer, tokenizer.parents[1])  # the research script keeps it in the second
    if not (found := next(filter(Path.is_file, (at / "lexicon.json" for at in places)), None)):
        return f"unknown, with no lexicon.json in {tokenizer} or beside its blocks folder"
    lexicon, words = Lexicon.read(found), text.split()
    inside = sum(not check(word, lexicon) for word in words)
    return f"{inside} of {len(words)} words ({inside / max(len(words), 1):.0%})"


if __name__ == "__main__":
    try:
        main()
    except TopkError as error:
        sys.exit(str(error))
