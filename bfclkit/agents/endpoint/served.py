"""What a server says that it serves, and noticing when that changes."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from bfclkit._util.text import show
from bfclkit.core.errors import ChangedError
from bfclkit.core.records import Note, Served

_DATE = re.compile(r"[-_@]\d{4}-?\d\d-?\d\d$")


class ServedWatch:
    def __init__(self, asked: str, earlier: Served, on_note: Callable[[Note], None]) -> None:
        self._asked = asked
        self._earlier = earlier
        self._on_note = on_note
        self._models = list(earlier.models)

    def see_listing(self, listing: Sequence[dict[str, Any]]) -> None:
        """Take in the server's list of models. One name can stand for other weights tomorrow."""
        named = [entry for entry in listing if entry["id"] == self._asked]
        if len(entries := named or listing) == 1 and (weights := _weights(entries[0], self._asked)):
            _require_same(self._earlier.weights, weights)
            self._on_note(Note("served_weights", weights))

    def see_reply(self, model: object) -> None:
        if not isinstance(model, str) or not model or model in self._models:
            return
        _require_same(self._earlier.models, model)
        self._models.append(model)
        self._on_note(Note("served_models", model))
        if len(self._models) == 1 and not _are_related(self._asked, model):
            caveat = f"Asked for {show(self._asked)}, the server answers as {show(model)}."
            self._on_note(Note("caveats", caveat))


def mixture_of(models: Sequence[str]) -> str | None:
    """Say so, if a run's answers name several models. A gateway may add or drop a date."""
    dated = {name for name in models if _DATE.search(name)}
    if len(dated) < 2 and len({_DATE.sub("", name).rpartition("/")[2] for name in models}) < 2:
        return None
    return f"The answers come from more than one model: {' and '.join(map(show, models[:5]))}."


def _require_same(earlier: Sequence[str], now: str) -> None:
    if earlier and now not in earlier:
        raise ChangedError(
            f"Cannot resume: the served model was {show(earlier[0])}, and is now {show(now)}. "
            "Answers of different models are never mixed. Serve that model, or leave --resume out."
        )


def _weights(entry: dict[str, Any], asked: str) -> str:
    """Describe the weights by vLLM's `root` or llama.cpp's `meta`, not by where they are kept."""
    meta = entry["meta"] if isinstance(entry.get("meta"), dict) else {}
    root = entry.get("root") or (entry["id"] if entry["id"] != asked else "")
    place = "/".join(re.split(r"[/\\]", str(root).rstrip("/\\"))[-2:])
    sizes = [f"{name} {meta[name]}" for name in ("n_params", "size") if name in meta]
    return ", ".join(sizes) or place


def _are_related(asked: str, served: str) -> bool:
    """Servers add dates, paths and suffixes to a name, and gateways drop its owner."""
    one, other = (re.sub(r"[\W_]", "", name.rpartition("/")[2].lower()) for name in (asked, served))
    return one in other or other in one
