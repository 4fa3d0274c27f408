"""Token files for other trainers. docs/how-to/export-to-a-trainer.md has the layouts."""

from topk_assets.export.folder import export_folder
from topk_assets.export.formats import FORMATS, check_holds
from topk_assets.export.write import Exported, export_blocks, export_stories

__all__ = ["FORMATS", "Exported", "check_holds", "export_blocks", "export_folder", "export_stories"]
