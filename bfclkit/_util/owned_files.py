"""Writing derived files into a folder where people and other tools also keep theirs."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bfclkit._util import jsonio
from bfclkit._util.files import write_atomically
from bfclkit._util.text import say

OWNED_FILES = ".bfclkit.json"


class OwnedFiles:
    """Knows which files bfclkit wrote, by their hashes, and keeps notes about each."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        try:
            self._entries: dict[str, Any] = dict(jsonio.loads((folder / OWNED_FILES).read_bytes()))
        except (OSError, ValueError, TypeError):
            self._entries = {}  # Then nothing counts as ours, and so nothing is overwritten.

    def notes(self, name: str) -> dict[str, Any] | None:
        """Return a file's notes, or None unless it is as bfclkit wrote it."""
        path, entry = self.folder / name, self._entries.get(name)
        if entry and path.is_file() and entry["sha256"] == _digest(path.read_bytes()):
            return dict(entry["notes"])
        return None

    def write(self, name: str, content: bytes, **notes: Any) -> None:
        self._move_aside_if_foreign(name)
        write_atomically(self.folder / name, content)
        self._entries[name] = {"sha256": _digest(content), "notes": notes}

    def remove(self, name: str) -> None:
        self._move_aside_if_foreign(name)
        (self.folder / name).unlink(missing_ok=True)
        self._entries.pop(name, None)

    def save(self) -> None:
        write_atomically(self.folder / OWNED_FILES, jsonio.dumps(self._entries))

    def _move_aside_if_foreign(self, name: str) -> None:
        path = self.folder / name
        if path.exists() and self.notes(name) is None:
            aside = (path.with_name(f"{path.name}.{n}.bak") for n in itertools.count(1))
            moved = path.rename(next(other for other in aside if not other.exists()))
            say(f"Moved aside a file that bfclkit did not write: {moved}")


@contextlib.contextmanager
def editing(folder: Path) -> Iterator[OwnedFiles]:
    """Yield a folder's `OwnedFiles`, which no other process can edit meanwhile."""
    import filelock

    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / ".bfclkit.lock"):
        owned = OwnedFiles(folder)
        try:
            yield owned
        finally:
            owned.save()


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
