"""Where runs are kept under a project root, and how they are found again."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import re
import unicodedata
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from bfclkit._util import jsonio
from bfclkit._util.current_folder import absolute
from bfclkit._util.files import write_atomically
from bfclkit.core.errors import InputError
from bfclkit.store.manifest import FILE_NAME as MANIFEST
from bfclkit.store.manifest import Manifest

_OWNER_FILE = ".label.json"
_ILLEGAL = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]|^[. ]|[. ]$')
# Windows' devices, and the tables that stand beside the models' folders in score/.
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d) *(\.|$)|data_\w+\.csv$", re.IGNORECASE)
_MAX_NAME_BYTES = 100


def folder_name(label: str) -> str:
    """Return a name that every file system takes. Several labels can have the same one."""
    name = label.encode(errors="replace")[:_MAX_NAME_BYTES].decode(errors="ignore")
    name = _ILLEGAL.sub("_", name)
    try:
        os.fsencode(name)
    except UnicodeEncodeError:  # The locale cannot spell it, so it gets the bytes of UTF-8.
        name = os.fsdecode(name.encode())
    return "_" + name if not name or _RESERVED.match(name) else name


def timestamp() -> str:
    return datetime.now().strftime("%Y%m%d_%H%M%S")


class Project:
    def __init__(self, root: str | Path | None = None) -> None:
        self.root = absolute(root or ".")
        self.results = self.root / "result"
        self.scores = self.root / "score"
        self.reports = self.root / "evaluation_reports"

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        import filelock

        self.results.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.results / ".lock"):
            yield

    def claim_folder(self, label: str) -> Path:
        with self._locked():
            folder = self.label_folder(label)
            write_atomically(folder / _OWNER_FILE, jsonio.dumps(label))
        return folder

    def new_run(self, manifest: Manifest) -> Path:
        folder = self.claim_folder(manifest.label)
        with self._locked():
            stamp = timestamp()
            names = itertools.chain([stamp], (f"{stamp}_{n}" for n in itertools.count(2)))
            run = next(folder / "runs" / name for name in names if not self._runs_named(name))
            manifest.save(run)
        return run

    def label_folder(self, label: str) -> Path:
        """Return the label's own folder: no other label has it, even where case is ignored."""
        plain = folder_name(label)
        marked = f"{plain}-{hashlib.sha256(jsonio.dumps(label)).hexdigest()[:8]}"
        if (self.results / marked).exists():
            return self.results / marked
        for folder in self.results.glob("*"):
            if _folded(folder.name) == _folded(plain):
                owner = folder / _OWNER_FILE
                is_ours = (
                    owner.read_bytes() == jsonio.dumps(label)
                    if owner.exists() and owner.stat().st_size
                    else folder.name == plain and folder.is_dir()
                )
                return folder if is_ours else self.results / marked
        return self.results / plain

    def latest_run(self, label: str, kind: str | None = None) -> Path | None:
        return _latest(self.label_folder(label), kind)

    def find_run(self, name: str | Path) -> Path:
        """Find a run by its folder or name, or the latest of a label or a label's folder."""
        for folder in (absolute(name), self.root / name):
            if (folder / MANIFEST).is_file():
                return folder.absolute()
            if folder.is_dir() and (latest := _latest(folder)):
                return latest.absolute()
        if found := next(iter(self._runs_named(str(name))), None) or self.latest_run(str(name)):
            return found
        raise InputError(
            f"There is no run {str(name)!r} in {self.results}. "
            "Give a run's folder, its name, or a label."
        )

    def _runs_named(self, name: str) -> list[Path]:
        return [run for run in self.results.glob("*/runs/*") if run.name == name]


def project_of(run: Path) -> Project | None:
    """Return a run's project, or None if the run was copied out of it."""
    folders = run.absolute().parents
    is_in_place = len(folders) > 3 and (folders[0].name, folders[2].name) == ("runs", "result")
    return Project(folders[3]) if is_in_place else None


def runs_in(label_folder: Path, kind: str | None = None) -> list[Path]:
    """List a label's runs, the latest first."""
    runs = {
        path.parent: Manifest.load(path.parent) for path in label_folder.glob(f"runs/*/{MANIFEST}")
    }
    of_kind = [run for run, manifest in runs.items() if kind in (None, manifest.kind)]
    return sorted(of_kind, key=lambda run: runs[run].created, reverse=True)


def _latest(label_folder: Path, kind: str | None = None) -> Path | None:
    return next(iter(runs_in(label_folder, kind)), None)


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
