"""Keeping the garbage collector from walking data that holds no cycles."""

from __future__ import annotations

import contextlib
import gc
import threading
from collections.abc import Callable, Iterator

RELAXED_THRESHOLDS = (200_000, 20, 20)


class _Setting:
    """A change to the collector that calls may overlap in. The last to leave undoes it."""

    def __init__(self, change: Callable[[], Callable[[], None]]) -> None:
        self._change = change
        self._undo: Callable[[], None] = lambda: None
        self._users = 0
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._undo = self._change()
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._undo()


def _relax() -> Callable[[], None]:
    thresholds = gc.get_threshold()
    if thresholds[0]:  # Zero turns it off.
        gc.set_threshold(*RELAXED_THRESHOLDS)
    return lambda: gc.set_threshold(*thresholds)


def _pause() -> Callable[[], None]:
    undo = gc.enable if gc.isenabled() else gc.disable
    gc.disable()
    return undo


collector_relaxed = _Setting(_relax)
"""For long work that also makes garbage, such as a run."""

collector_paused = _Setting(_pause)
"""Samples and answers are millions of small objects, and walking them costs a third."""
