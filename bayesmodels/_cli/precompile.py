"""Making the machine code of a precompiled wheel: `python -m ... FOLDER [NAME...]`.

Other processes compile for this processor's whole class, into an empty cache, which is then copied.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bayesmodels._cli import catalogue, warming, workers
from bayesmodels.exact import precompiled


def precompile(folder: Path, names: Sequence[str]) -> None:
    from bayesmodels.exact.numba_internals.disk import processor

    entries = catalogue.entries()
    if unknown := [name for name in names if name not in entries]:
        sys.exit(f"BAYESMODELS_PRECOMPILE must be 1, or list some of {[*entries]}; got {unknown}")
    chosen = [entries[name] for name in names] or [*entries.values(), *warming.variants()]
    generic = processor().generic()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(
            NUMBA_CPU_NAME=generic.name, NUMBA_CPU_FEATURES=generic.features, NUMBA_CACHE_DIR=cache
        )
        workers.for_each(warming.warm, chosen, workers.cores(), apart=True)
        if not (files := list(Path(cache).rglob("*.nbc"))):
            sys.exit("Nothing was precompiled, since this version of Numba's code cannot be kept")
        for file in files:
            shutil.copyfile(file, folder / file.name)
    (folder / precompiled.RECORD).write_text(json.dumps(generic), "utf-8")


if __name__ == "__main__":
    precompile(Path(sys.argv[1]), sys.argv[2:])
