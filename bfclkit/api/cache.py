"""Filling the cache, so that nothing later needs the network."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from bfclkit.agents.local import model as local
from bfclkit.core.errors import SetupError
from bfclkit.suites.bfcl.official import evaluator
from bfclkit.suites.bfcl.release import pinned


def _embeddings() -> object:
    from bfclkit.suites.bfcl.release import vector_store

    return vector_store.files()


_PARTS: dict[str, Callable[[], object]] = {
    "benchmark": pinned.cached_package_dir,
    "official": evaluator.interpreter,
    "model": local.weights,
    "embeddings": _embeddings,
}


def fetch(parts: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Fetch each part, and yield it with why that failed, or with None."""
    for part in parts:
        try:
            _PARTS[part]()
        except SetupError as error:
            yield part, str(error)
        else:
            yield part, None
