"""Adds to the wheel what git does not keep in the package: the built page and the sample."""

import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class WheelBuildHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root, self.staging_directory = Path(self.root), Path(mkdtemp())
        if version == "editable":
            return
        sys.path.insert(0, str(root / "layers"))
        from rillet.local.scaffold import copy_sample

        copy_sample(self.staging_directory / "local" / "sample")
        build_page(root / "web", self.staging_directory / "page")
        build_data["force_include"][str(self.staging_directory)] = "rillet"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self.staging_directory)


def build_page(web_directory: Path, output_directory: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise RuntimeError(
            "Building Rillet's page needs Node.js 26 or newer. Install it and retry."
        )
    if not (web_directory / "node_modules").exists():
        subprocess.run([npm, "ci", "--no-audit", "--no-fund"], cwd=web_directory, check=True)
    subprocess.run(
        [npm, "run", "build", "--", "--outDir", output_directory], cwd=web_directory, check=True
    )
