"""`export_<format>`: the stories as token files for another trainer, in `exports/<format>`."""

from topk_assets.assets.tokenizer import Tokens
from topk_assets.engine.graph import Build, Role, Step
from topk_assets.engine.manifest import Draft, seal
from topk_assets.engine.progress import Progress
from topk_assets.engine.story_files import SPLITS
from topk_assets.publish.export import export_stories
from topk_assets.publish.export_formats import check_holds
from topk_assets.recipe import Recipe
from topk_assets.tokens.tokenized import ENCODING_VERSION


class Export(Step):
    role = Role.PRODUCT
    stays_unlisted = True

    def __init__(self, recipe: Recipe, tokens: Tokens, format: str) -> None:
        self.recipe, self.tokens, self.format = recipe, tokens, format
        self.name, self.inputs = f"export_{format}", [tokens.stories, tokens.tokenizer]
        in_file_names = recipe.name if format == "llmc" else None
        self.settings = ENCODING_VERSION, in_file_names
        self.description = f"The stories as token files in the {format} format."

    def make(self, build: Build) -> Draft:
        check_holds(self.format, build.facts(self.tokens.tokenizer)["vocab_size"])
        draft = build.store.scratch()
        out = draft / "exports" / self.format
        out.mkdir(parents=True)
        by_name = {split: self.tokens.files(build, split) for split in SPLITS}
        files = {split: [each[name] for name in sorted(each)] for split, each in by_name.items()}
        with Progress(f"exporting to {self.format}"):
            export = export_stories(
                self.format,
                files,
                self.tokens.tokenizer.read(build),
                name=self.recipe.name,
                shuffle=len(self.recipe.source) > 1,
                scratch=build.store.scratch(),
                out=out,
            )
        return seal(draft, export.facts)

    def summary(self, build: Build) -> list[str]:
        return [f"{self.format} files in {build.store_of(self).root / 'exports' / self.format}"]
