"""An editable install gets a start-up file: topk_assets/checkout.py says why.

A wheel gets the training example, since every build ends by naming it.
"""

import base64
import hashlib
import zipfile
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py
from setuptools.command.editable_wheel import editable_wheel

# Sorts after setuptools' own `__editable__` file, which makes the package importable. The guard
# keeps Python quiet once the checkout has been moved or deleted.
HOOK_NAME = "topk_assets_checkout.pth"
HOOK = (
    b"import importlib.util; importlib.util.find_spec('topk_assets') and "
    b"importlib.import_module('topk_assets.checkout').set_defaults()\n"
)


class EditableWithHook(editable_wheel):
    def run(self) -> None:
        super().run()
        [wheel] = Path(self.dist_dir).glob("topk_assets-*.whl")
        with zipfile.ZipFile(wheel) as archive:
            files = {name: archive.read(name) for name in archive.namelist()}
        record = next(name for name in files if name.endswith(".dist-info/RECORD"))
        digest = base64.urlsafe_b64encode(hashlib.sha256(HOOK).digest()).rstrip(b"=").decode()
        files[record] += f"{HOOK_NAME},sha256={digest},{len(HOOK)}\n".encode()
        with zipfile.ZipFile(wheel, "w") as archive:
            for name, content in {HOOK_NAME: HOOK, **files}.items():
                archive.writestr(name, content)


class WithTrainingExample(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            self.copy_file("examples/train.py", str(Path(self.build_lib, "topk_assets", "sample")))


setup(cmdclass={"editable_wheel": EditableWithHook, "build_py": WithTrainingExample})
