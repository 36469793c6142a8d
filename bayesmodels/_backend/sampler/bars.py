"""PyMC's progress bars, for chains that run long enough to need them."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from bayesmodels._backend.sampler.sampler_options import shows_progress
from bayesmodels._backend.sampler.types import Options

if TYPE_CHECKING:
    from pymc.progress_bar import NutpieProgressBarManager

_PATIENCE = 1.0  # seconds. Most fits take less, and importing PyMC for a bar would take as long


class Bars:
    """They appear at once if `progressbar=` was given, and otherwise after a second."""

    def __init__(self, options: Options) -> None:
        self._options, self._kind = options, shows_progress(options)
        self._lock = threading.Lock()
        self._latest: object = None
        self._show: Callable[[object], None] | None = None
        self._asked_for = self.of_pymc() if self._kind and "progressbar" in options else None
        self.callback = self._update if self._kind else None

    def _update(self, chains: object = None) -> None:
        """nutpie calls this from a thread of its own."""
        with self._lock:
            self._latest = chains or self._latest
            if self._show and self._latest:
                self._show(self._latest)

    def wait(self, wait_for_chains: Callable[[float | None], None]) -> None:
        """Until the chains end. The function takes a time limit, and raises if that runs out."""
        if not self._kind:
            return wait_for_chains(None)
        if self._asked_for is None:
            try:
                return wait_for_chains(_PATIENCE)
            except TimeoutError:
                pass
        with self._asked_for or self.of_pymc() as bars:
            self._show = bars.update
            self._update()
            return wait_for_chains(None)

    def of_pymc(self) -> "NutpieProgressBarManager":
        from pymc.progress_bar import NutpieProgressBarManager

        chains, draws = self._options["chains"], self._options["draws"]
        return NutpieProgressBarManager(chains=chains, draws=draws, progressbar=self._kind)
