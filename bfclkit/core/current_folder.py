"""Sharing the process's one current folder between calls in several threads."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

_changed = threading.Condition()
_readers = 0
_is_taken = False
_home: Path | None = None
"""Where the process really is, while a workspace stands in for it."""
# The user's agent may itself call bfclkit, and must not wait for the call that runs it.
_is_inside: ContextVar[bool] = ContextVar("holds_current_folder", default=False)


def absolute(path: str | Path) -> Path:
    """Resolve a path that the user gave, even while another thread works in a workspace."""
    with _changed:
        return (_home or Path.cwd()) / Path(path).expanduser()


@contextlib.contextmanager
def held(*, alone: bool = False) -> Iterator[None]:
    """Keep other calls from changing the current folder. A call that changes it must be `alone`."""
    global _readers, _is_taken
    if _is_inside.get():
        yield
        return
    with _changed:
        _changed.wait_for(lambda: not _is_taken and not (alone and _readers))
        _readers, _is_taken = _readers + 1, alone
    token = _is_inside.set(True)
    try:
        yield
    finally:
        _is_inside.reset(token)
        with _changed:
            _readers, _is_taken = _readers - 1, False
            _changed.notify_all()


@contextlib.contextmanager
def entered(folder: Path) -> Iterator[None]:
    """Make `folder` the current one, within a call that holds it alone."""
    global _home
    with _changed:
        before, outer = Path.cwd(), _home
        _home = outer or before
        os.chdir(folder)
    try:
        yield
    finally:
        with _changed:
            os.chdir(before)
            _home = outer
