"""A summary of the observed values, whatever their order, that tells other data from the same."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

_ROUNDING = 1e-6  # the same data in float32 have sums this close, relative to their size
_MODULUS = 2**64


@dataclass(frozen=True)
class Fingerprint:
    """Each field is None where it is not known."""

    count: int | None = None
    digest: int | None = None  # the sum of a hash of each value, so that more can be added
    tally: dict[Hashable, int] | None = None  # how often each class occurs
    norm: float | None = None  # the root of the sum of squares
    total: float | None = None
    spread: float | None = None  # `norm` about the mean, which a large offset does not hide

    @classmethod
    def of_values(cls, y: np.ndarray) -> Self:
        """Of numbers, in which NaN is a gap."""
        seen = np.asarray(y, dtype=float).ravel()
        seen = seen[~np.isnan(seen)]
        with np.errstate(over="ignore", invalid="ignore"):
            norm, total = float(np.linalg.norm(seen)), float(seen.sum())
            spread = float(np.linalg.norm(seen - total / max(len(seen), 1)))
        return cls(len(seen), int(_hashes(seen).sum()), None, norm, total, spread)

    @classmethod
    def of_counts(cls, classes: Sequence[Hashable], counts: Sequence[int]) -> Self:
        """Of labels, from how often each of `classes` occurs."""
        tally = {label: int(n) for label, n in zip(classes, counts, strict=True)}
        digest = None
        if all(isinstance(label, int | float) for label in tally):
            hashes = _hashes(np.array(list(tally), dtype=float)).tolist()
            digest = sum(h * n for h, n in zip(hashes, tally.values(), strict=True)) % _MODULUS
        return cls(sum(tally.values()), digest, tally)

    @classmethod
    def of_codes(cls, classes: Sequence[Hashable], codes: np.ndarray) -> Self:
        """Of labels, given as positions in `classes`. NaN is a gap."""
        seen = codes[~np.isnan(codes)].astype(np.int64)
        return cls.of_counts(classes, np.bincount(seen, minlength=len(classes)).tolist())

    def digest_with(self, y: np.ndarray) -> int | None:
        """The digest of these values together with `y`."""
        if self.digest is None:
            return None
        return (self.digest + int(_hashes(y[~np.isnan(y)]).sum())) % _MODULUS

    def joined(self, more: "Fingerprint") -> "Fingerprint":
        """That of both sets of values, as far as it follows from theirs."""
        if self.tally is not None and more.tally is not None:
            counts = [n + more.tally[label] for label, n in self.tally.items()]
            return self.of_counts(list(self.tally), counts)
        if None in (self.count, more.count, self.digest, more.digest):
            return Fingerprint()
        return Fingerprint(self.count + more.count, (self.digest + more.digest) % _MODULUS)  # type: ignore[operator]

    def differs_from(self, other: "Fingerprint") -> bool:
        """Whether the two are known to be of different data."""
        if self.count is None or other.count is None:
            return False
        if self.count != other.count:
            return True
        if self.tally is not None and other.tally is not None:
            return _tallies_differ(self.tally, other.tally)
        if self.spread is not None and other.spread is not None:
            slack = 1e-3 * self.spread + 1e-12 * (self.norm or 0)
            if abs(self.spread - other.spread) > slack:
                return True
        if self.digest is not None and other.digest is not None:
            return self.digest != other.digest
        if self.norm is None or other.norm is None:
            return False
        slack = _ROUNDING * self.norm
        if abs(self.norm - other.norm) > slack:
            return True
        if self.total is None or other.total is None:
            return False
        return abs(self.total - other.total) > slack * math.sqrt(self.count)


def _tallies_differ(a: dict[Hashable, int], b: dict[Hashable, int]) -> bool:
    """Classes under other names, such as "no" and "yes" for 0 and 1, need only the same counts."""
    ours, theirs = ({label: n for label, n in tally.items() if n} for tally in (a, b))
    if a.keys() <= b.keys() or b.keys() <= a.keys():
        return ours != theirs
    return sorted(ours.values()) != sorted(theirs.values())


def _hashes(values: np.ndarray) -> np.ndarray:
    """SplitMix64's mixing of each value's leading 24 bits, so that a float32 copy is the same."""
    fraction, exponent = np.frexp(values + 0.0)  # adding 0 turns −0 into 0
    bits = np.ldexp(fraction.astype(np.float32).astype(float), exponent).view(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits ^ (bits >> np.uint64(31))
