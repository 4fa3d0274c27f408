"""Two `gloo` ranks that run eleven steps, then print their global batches and their state."""

import json
import sys
from datetime import timedelta

import torch
import torch.distributed as dist

from topk_assets.loader import torch_loaders


def run_rank(rank, folder, meeting):
    wait = timedelta(seconds=120)
    dist.init_process_group("gloo", f"file://{meeting}", wait, world_size=2, rank=rank)
    train, _, summary = torch_loaders(folder, batch_size=6, num_workers=rank)
    steps = []
    while len(steps) < 11:
        for batch in train:
            parts = [torch.empty_like(batch["input_ids"]) for _ in range(2)]
            dist.all_gather(parts, batch["input_ids"])
            steps.append(torch.cat(parts)[:, 0].tolist())
            if len(steps) == 11:
                break
    if rank == 1:
        print(json.dumps([steps, train.state_dict(), summary]), flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    # Forked, to import torch only once.
    torch.multiprocessing.start_processes(
        run_rank, tuple(sys.argv[1:]), nprocs=2, start_method="fork"
    )
