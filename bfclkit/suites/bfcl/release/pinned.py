"""Where the pinned bfcl-eval release is: installed, or unpacked in the user's cache."""

from __future__ import annotations

import functools
import sys
from pathlib import Path

from bfclkit._util.files import cache_dir
from bfclkit._util.text import say
from bfclkit.core.errors import SetupError

VERSION = "2026.3.23"
REQUIREMENT = f"bfcl-eval=={VERSION}"
WHEEL_SHA256 = "3bb6dfa5f0c68ad403c9ec50b00db2bb3b4cc9b38ab1ff33f48fe30d853d3a0a"


@functools.cache
def package_dir() -> Path:
    """Return the release's `bfcl_eval` folder. It is fetched on first use."""
    # The cache comes first: people edit an installed copy to register their models.
    for folder in (_cached(), *map(Path, filter(None, sys.path))):
        if (folder / f"bfcl_eval-{VERSION}.dist-info").is_dir() and (folder / "bfcl_eval").is_dir():
            return folder / "bfcl_eval"
    return cached_package_dir()


def cached_package_dir() -> Path:
    if not _cached().exists():
        _fetch(_cached())
    return _cached() / "bfcl_eval"


def _cached() -> Path:
    return cache_dir() / f"bfcl-eval-{VERSION}"


def data_dir() -> Path:
    return package_dir() / "data"


def _fetch(target: Path) -> None:
    import tempfile

    import filelock

    from bfclkit._util.installer import uv

    target.parent.mkdir(parents=True, exist_ok=True)
    with (
        filelock.FileLock(f"{target}.lock"),
        tempfile.TemporaryDirectory(dir=target.parent) as scratch,
    ):
        if target.exists():
            return
        say(f"Fetching the benchmark, {REQUIREMENT} (2 MB). This happens once.")
        work = Path(scratch)
        (work / "pin.txt").write_text(f"{REQUIREMENT} --hash=sha256:{WHEEL_SHA256}\n")
        options = ["--no-deps", "--require-hashes", "--link-mode=copy", "--target=unpacked"]
        options.append("--compile-bytecode")  # Many containers forbid Python to keep its own.
        try:
            uv("pip", "install", "-r", "pin.txt", "--python", sys.executable, *options, folder=work)
        except SetupError as error:
            raise SetupError(f"Cannot fetch {REQUIREMENT}: {error}") from None
        (work / "unpacked").rename(target)
