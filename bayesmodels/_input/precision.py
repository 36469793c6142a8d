"""Probabilities and covariances that are valid only to the precision that they were held in.

The kernels work in float64, where such values are not valid. So each is moved, by no more than its
own rounding error, to the nearest that is. A value that is already valid is never changed.
"""

import numpy as np
import pandas as pd

from bayesmodels._input.arrays import as_array, as_labelled

SUM_TOLERANCE = 1e-8
"""How far from 1 probabilities may sum, whatever their precision."""

EIGENVALUE_TOLERANCE = 1e-10
"""How far below 0 an eigenvalue of a correlation matrix may be, whatever its precision."""

_ROUNDINGS = 4  # how many steps of its own precision a softmax may be off by


def float_type(value: object) -> type[np.floating]:
    """The least precise type of float that `value` holds; float64 if it holds none."""
    value = as_labelled(value)
    if isinstance(value, pd.DataFrame):
        dtypes = list(value.dtypes)
    else:
        dtypes = [value.dtype if isinstance(value, pd.Series) else np.asarray(value).dtype]
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes]
    return next((kind for kind in (np.float16, np.float32) if kind in dtypes), np.float64)


def arithmetic_error(kind: type[np.floating]) -> float:
    """How far arithmetic in this type may carry a probability, or a sum of them."""
    return _ROUNDINGS * float(np.finfo(kind).eps)


def rounding_error(value: object, floats: np.ndarray) -> float:
    """The relative precision of `value`, which was read as `floats`.

    Fractions that are all float32 numbers have been through float32, whatever their type now.
    """
    if (dtype := as_array(value, "value").dtype).kind == "f" and dtype.itemsize < 8:
        return float(np.finfo(dtype).eps)
    finite = floats[np.isfinite(floats)]
    with np.errstate(over="ignore"):
        single = (finite % 1).any() and (finite == finite.astype(np.float32)).all()
    return float(np.finfo(np.float32 if single else np.float64).eps)


def restore_sums(rows: np.ndarray, error: float) -> np.ndarray:
    """Rescale the rows that miss a sum of 1 by rounding. One with NaN in it may fall short."""
    totals = np.nansum(rows, axis=-1, keepdims=True)
    miss = np.where(np.isnan(rows).any(axis=-1, keepdims=True), totals - 1, np.abs(totals - 1))
    # A softmax of large logits loses a few more digits than the sum does.
    slack = max(error * (2 + np.sqrt(rows.shape[-1])), min(32 * error, 4e-6))
    rounded = (miss > SUM_TOLERANCE) & (miss <= slack)
    return rows / np.where(rounded, totals, 1)


def restore_covariances(cov: np.ndarray, error: float) -> np.ndarray:
    """Mend the matrices that miss symmetry, or have a negative eigenvalue, by rounding."""
    variances = np.diagonal(cov, axis1=-2, axis2=-1)
    slack = 4 * error * cov.shape[-1]
    if slack < EIGENVALUE_TOLERANCE or (variances < 0).any():
        return cov
    usable = np.isfinite(variances) & (variances > 0)
    sds, both = np.sqrt(np.where(usable, variances, 1)), usable[..., None] & usable[..., None, :]
    scale = sds[..., None] * sds[..., None, :]
    correlation = np.where(both, cov, 0) / scale
    if not np.abs(correlation - correlation.mT).max() <= slack:
        return cov
    cov = np.where(both, (cov + cov.mT) / 2, cov)
    values, vectors = np.linalg.eigh((correlation + correlation.mT) / 2)
    if not -slack <= values.min() < -EIGENVALUE_TOLERANCE / 1e3:
        return cov
    nearest = (vectors * np.maximum(values, 0)[..., None, :]) @ vectors.mT
    return np.where(both, (nearest + nearest.mT) / 2 * scale, cov)
