"""The left side of a formula, as one number for each row."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmodels._input.classes import brief
from bayesmodels._input.formulas import frames, functions
from bayesmodels._input.formulas.coding import Coding, finite


def read_response(coding: Coding, frame: pd.DataFrame, binary: bool) -> tuple[np.ndarray, Coding]:
    """The values, NaN where they are missing, and the coding with what they taught it.

    A column that is named as the whole left side, such as `log(y)`, is taken as its value.
    """
    formula = coding.formula
    node = formula.variables[name := formula.response]
    if functions.column_name(node) is not None or name in frame.columns:
        values = frames.column(frame, name, "y")
        if binary and values.notna().any():
            return _successes(coding, values)
        return frames.as_numbers(values, name, "y"), coding

    given = {key: frames.column(frame, key, "y") for key in functions.columns_in(node)}
    clean = pd.DataFrame(
        {
            key: frames.as_numbers(x, key, "y") if frames.is_numeric(x) else frames.as_labels(x)
            for key, x in given.items()
        },
        frame.index,
    )
    y, seen = np.full(len(frame), np.nan), clean.notna().all(axis=1).to_numpy()
    memory = dict(coding.memory)
    if seen.any():
        value = functions.evaluate(node, clean[seen], memory)
        if not (isinstance(value, np.ndarray) and value.ndim == 1):
            raise ValueError(f"the response {name} must be one number for each row")
        y[seen] = finite(value, name, frame.index[seen])
    return y, replace(coding, memory=memory)


def _successes(coding: Coding, values: pd.Series) -> tuple[np.ndarray, Coding]:
    """1 for the label in `y[label]`, or else for the second of two."""
    name, success = coding.formula.response, coding.formula.success
    if success is None and frames.is_numeric(values):
        return frames.as_numbers(values, name, "y"), coding
    labels = frames.as_labels(values)
    found = list(map(str, labels.categories))
    if not isinstance(values.dtype, pd.CategoricalDtype):
        frames.warn_of_twins(found, name)
    declared = list(map(frames.label_text, getattr(values.dtype, "categories", ())))
    in_order = found if declared else sorted(found, key=str.casefold)
    if success is not None:
        if success not in (*found, *declared, *coding.classes):
            raise ValueError(f"{name} has no label {success!r}; it has {brief(found)}")
        others = [label for label in dict.fromkeys([*coding.classes, *found]) if label != success]
        classes = (others[0] if len(others) == 1 else f"not {success}", success)
    else:
        classes = coding.classes or tuple(declared if len(declared) == 2 else in_order)  # type: ignore[assignment]
        if len(classes) != 2 or not set(found) <= set(classes):
            raise ValueError(
                f"a bernoulli response must have two labels; {name} has "
                f"{brief(dict.fromkeys([*coding.classes, *found]))}. Say which counts as 1, as in "
                f"{name}[{found[-1]!r}] ~ ..."
            )
    y = np.array([*(label == classes[1] for label in found), np.nan])[labels.codes]
    return y, replace(coding, classes=classes)
