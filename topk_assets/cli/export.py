"""`topk export`."""

from pathlib import Path
from typing import Annotated

import typer

from topk_assets.paths import local_path
from topk_assets.progress import Progress
from topk_assets.terminal import show_log


def export(
    folder: Annotated[
        Path, typer.Argument(help="A build, for whole stories; or a blocks folder, for its blocks.")
    ],
    format: Annotated[
        str, typer.Option(help="nanogpt, llmc (llm.c), megatron or datatrove (nanotron).")
    ],
    out: Annotated[Path, typer.Option(help="Output folder. An earlier export in it is replaced.")],
    workers: Annotated[
        int | None,
        typer.Option(help="Processes.", min=1, max=1024, show_default="the usable cores"),
    ] = None,
) -> None:
    """Write token files for another trainer."""
    from topk_assets.export import export_folder

    show_log()
    out = local_path(out).absolute()
    with Progress(f"exporting to {format}"):
        done, manifest = export_folder(local_path(folder), format.lower(), out, workers=workers)

    print(f"Exported to {out}:")
    width = max(map(len, manifest.files))
    for file, record in manifest.files.items():
        print(f"  {file:<{width}} {record.size:>15,} bytes")
    unit = "blocks" if done.corpus.seq_len else "stories"
    for split, count in done.documents.items():
        if count:
            print(f"{split}: {count:,} {unit}, {done.tokens[split]:,} tokens")
        else:
            print(f"{split}: empty, so it has no files. Build with a higher val_frac to get some.")
    print(f"tokenizer: {done.corpus.vocab_size:,} tokens; the end token is {done.corpus.end_id}")
    print("", *done.advice(out), sep="\n")
