"""Telling whether the names that servers give stand for one model."""

from __future__ import annotations

import re
from collections.abc import Sequence

_DATE = re.compile(r"[-_@]\d{4}-?\d\d-?\d\d$")


def mixture_of(models: Sequence[str]) -> str | None:
    """Say so, if these name several models. A gateway may add or drop a date or an owner."""
    names = [name.rpartition("/")[2].lower() for name in models]
    dated = {name for name in names if _DATE.search(name)}
    if len(dated) < 2 and len({_DATE.sub("", name) for name in names}) < 2:
        return None
    listed = " and ".join(repr(name[:300]) for name in list(dict.fromkeys(models))[:5])
    return f"The answers come from more than one model: {listed}."
