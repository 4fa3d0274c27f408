"""Export one folder into another, which is a store with a single artifact."""

import glob
import os
from contextlib import closing
from pathlib import Path

from topk_assets.errors import TopkError, explain_disk_errors
from topk_assets.export.formats import Format, check_holds, find_format
from topk_assets.export.formats.corpus import TOKENIZER
from topk_assets.export.origin import StoryFolder, open_origin, stamp
from topk_assets.export.write import Exported, export_blocks, export_stories
from topk_assets.store import Manifest, Store, seal
from topk_assets.store.manifest import BOOKKEEPING, digest_of
from topk_assets.text.split import SPLITS
from topk_assets.tokenization.files import TokenizerFiles
from topk_assets.tokens.block_folder import BlockFolder
from topk_assets.tokens.encode import CACHE, encode_files
from topk_assets.workers.local import Processes

_ARTIFACT = "export"


def export_folder(
    path: Path, format: str, out: Path, *, workers: int | None = None
) -> tuple[Exported, Manifest]:
    """`path` is a build or a blocks folder. An earlier export stays until this one is whole."""
    chosen, before = find_format(format), stamp(path)
    origin = open_origin(path)
    check_holds(format, origin.vocab_size)
    store = Store(out.absolute())
    with explain_disk_errors(out):
        if not (out / BOOKKEEPING).exists():  # so that a refusal leaves the folder as it was
            _refuse_others_files(store, chosen)
        with store.locked():
            _refuse_others_files(store, chosen)
            folder = store.scratch()
            export = _export(origin, format, folder, store.scratch(), workers)
            if stamp(path) != before:
                raise TopkError(f"{path} changed during the export. Export again after the build.")
            draft = seal(folder, export.facts)
            manifest = store.commit(_ARTIFACT, digest_of(draft.files), {}, draft)
            store.install_pending()
            store.mark_finished()
    return export, manifest


def _export(
    origin: StoryFolder | BlockFolder, format: str, out: Path, scratch: Path, count: int | None
) -> Exported:
    if isinstance(origin, BlockFolder):
        return export_blocks(format, origin, name=origin.path.name, out=out)
    with closing(Processes(count)) as workers:
        # The build's cache is only read: the export holds no lock there.
        cache, tokenizer = Store(origin.path).cache / CACHE, origin.tokenizer_folder
        files = {
            split: encode_files(
                origin.digests(split), tokenizer, workers, cache=cache, into=scratch
            )
            for split in SPLITS
        }
        export = export_stories(
            format,
            files,
            TokenizerFiles.read(tokenizer),
            name=origin.path.name,
            shuffle=origin.has_several_sources,
            scratch=scratch,
            out=out,
        )
    origin.check_counts(export.documents)
    return export


def _refuse_others_files(store: Store, format: Format) -> None:
    """Stricter than the store: a file with the same bytes is not adopted, to be deleted later."""
    installed, root = store.installed(), store.root
    if installed.keys() - {_ARTIFACT}:
        raise TopkError(f"{root} holds a build. Set --out to a folder of the export's own.")
    earlier = installed.get(_ARTIFACT)
    patterns = (*format.PATTERNS, f"{TOKENIZER}/*")
    found = {file for each in patterns for file in glob.glob(each, root_dir=root, recursive=True)}
    folders = {each.partition("/")[0] for each in patterns if "/" in each}
    found |= {
        name for name in folders if os.path.lexists(root / name) and not (root / name).is_dir()
    }
    if others := sorted(found.difference(earlier.files if earlier else ())):
        raise TopkError(
            f"{root / others[0]} is in the way, and no manifest says that an export wrote it.\n"
            "Move it away, or set --out to another folder."
        )
