"""datatrove's DocumentTokenizer, shuffling documents: CORPUS TOKENIZER OUT WORKERS.

Run it with a Python that has `datatrove[io]`, `tokenizers<1`, `orjson` and `regex`.
"""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import ParquetReader
from datatrove.pipeline.tokens import DocumentTokenizer

if __name__ == "__main__":
    corpus, tokenizer, out, workers = sys.argv[1:]
    # datatrove divides work by file. Within one, `tokenizers` uses every core.
    tasks = min(int(workers), len(list(Path(corpus).glob("*.parquet"))))
    steps = [
        ParquetReader(corpus),
        DocumentTokenizer(out, tokenizer_name_or_path=tokenizer, eos_token="<|endoftext|>"),
    ]
    LocalPipelineExecutor(steps, tasks=tasks, logging_dir=f"{out}/logs").run()
