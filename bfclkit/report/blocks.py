"""What a report is made of. Sections are built once, and each medium only draws them.

No text here is escaped yet.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import Literal, NamedTuple

Role = Literal["headline", "gates", "notices", "figures", "places", "settings"]


class Chart(NamedTuple):
    """A bar with its interval or, with `reach`, a difference on an axis from -reach to reach."""

    value: float
    interval: Sequence[float] | None = None
    colour: str = "model"
    is_faint: bool = False
    reach: float | None = None


class Cell(NamedTuple):
    """Text with more than a terminal has room for."""

    text: str
    note: str = ""
    tag: str = ""
    selects: tuple[Literal["category", "cause", "sample"], str] | None = None
    """Which samples a click on it lists."""


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Cell | Chart]]
    left: Collection[int] = (0,)
    """The columns of text. The others hold figures."""
    minor: Collection[int] = ()
    """The columns that a narrow screen leaves out."""

    def chart_columns(self) -> set[int]:
        return {n for row in self.rows for n, cell in enumerate(row) if isinstance(cell, Chart)}


class Lines(NamedTuple):
    lines: Sequence[str]
    style: Literal["plain", "headline", "warning", "good", "bad", "neutral"] = "plain"


class Tiles(NamedTuple):
    """Large figures, each with its title and a remark. They are a page's headline."""

    tiles: Sequence[tuple[str, str, str]]


Block = Lines | Table | Tiles


class Section(NamedTuple):
    title: str
    blocks: Sequence[Block]
    role: Role = "figures"
    """Each medium has its own order of roles."""


def with_roles(sections: Iterable[Section], *roles: Role) -> list[Section]:
    """Return the sections that have these roles, in the order of the roles."""
    return sorted((s for s in sections if s.role in roles), key=lambda s: roles.index(s.role))
