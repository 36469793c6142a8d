"""With BAYESMODELS_PRECOMPILE=1, a wheel holds machine code for every built-in model.

In place of 1, names from models.yaml with commas between them compile those entries alone.
"""

import os
import subprocess
import sys
import tempfile
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


def wanted() -> list[str] | None:
    """The entries to compile, which are all if it is empty; or None for a plain wheel."""
    value = os.environ.get("BAYESMODELS_PRECOMPILE", "").strip()
    return None if value in ("", "0") else [] if value == "1" else value.split(",")


class Precompile(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if wanted() is None else list(self.metadata.core.dependencies)

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if (names := wanted()) is None or version == "editable":
            return
        self._folder = tempfile.TemporaryDirectory()
        command = [sys.executable, "-m", "bayesmodels._cli.precompile", self._folder.name, *names]
        subprocess.run(command, cwd=self.root, check=True)
        build_data["force_include"][self._folder.name] = "bayesmodels/_precompiled"
        build_data.update(infer_tag=True, pure_python=False)
