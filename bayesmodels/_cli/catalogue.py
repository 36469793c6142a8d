"""models.yaml: a worked example of each model, with its data. The file describes its format."""

from dataclasses import dataclass
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

if TYPE_CHECKING:  # the command line starts its workers before it loads these
    from bayesmodels._core.spec import Spec
    from bayesmodels._input.types import DataLike

_MODULES = {"bm": "bayesmodels", "pm": "pymc", "examples": "bayesmodels._cli.examples"}


@dataclass(frozen=True)
class Entry:
    """One model with its arguments and data."""

    name: str
    model: str
    arguments: dict[str, object]
    data: dict[str, Any]  # as YAML has it
    teaches: str
    exact: str
    notebook: str

    def spec(self) -> "Spec":
        arguments = _build(self.arguments)
        return _resolve(f"bm.{self.model}")(*map(_build, arguments.pop("parts", ())), **arguments)

    def load(self) -> "tuple[DataLike | None, dict[str, Any]]":
        """`y`, and the other data by keyword."""
        import numpy as np

        from bayesmodels import datasets

        data = dict(self.data)
        if "dataset" in data:
            table = getattr(datasets, data.pop("dataset"))()
            table = table.head(data.pop("rows", len(table)))
            table = np.log(table) if data.pop("log", False) else table
            data = {"y": table} | {key: table[columns] for key, columns in data.items()}
        elif "simulate" in data:
            options = _build(data.pop("simulate"))
            truth = self.spec().given(**options.pop("given", {}))
            data = _build(data)
            data["y"] = truth.simulate(**options, **data)["y"]
        return data.pop("y", None), data

    @property
    def heading(self) -> str:
        source = self.data.get("dataset", "simulated" if "simulate" in self.data else "inline")
        return f"{self.name}: {self.model}, on {source} data"


def entries() -> dict[str, Entry]:
    """The catalogue: inside the installed package, or beside it in a checkout."""
    package = Path(__file__).parents[1]
    path = next(p for p in (package / "models.yaml", package.parent / "models.yaml") if p.exists())
    return {entry["name"]: Entry(**entry) for entry in yaml.safe_load(path.read_text("utf-8"))}


def _resolve(dotted: str) -> Any:
    """What a name such as `pm.HalfNormal.dist` refers to."""
    module, *names = dotted.split(".")
    return reduce(getattr, names, import_module(_MODULES[module]))


def _build(value: object) -> Any:
    """A value from the file, with each `use` looked up and each `call` made."""
    if not isinstance(value, dict):
        return value
    if "use" in value:
        return _resolve(value["use"])
    built = {key: _build(inner) for key, inner in value.items()}
    return _resolve(built.pop("call"))(**built) if "call" in built else built
