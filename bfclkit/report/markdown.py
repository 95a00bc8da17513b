"""Drawing a report as Markdown, in which text from a model or a user stays text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from bfclkit._util.text import clip, printable
from bfclkit.report.blocks import Cell, Chart, Lines, Section, Table, with_roles
from bfclkit.report.sections import as_text

_MAX_FIELD_CHARACTERS = 3000
_BAR_WIDTH = 20
_FORMS = {"plain": "{}", "headline": "**{}**", "warning": "> {}"}
# An underscore inside a word means nothing. A colon or a dot can make a link of plain text.
_MARKUP = re.compile(r"[\\`*\[\]<>|&#~$!@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")

Sample = tuple[str, Iterable[tuple[str, Any]]]
"""A heading, and the named fields under it."""


def render_markdown(
    title: str, sections: Sequence[Section], lead: str, samples: Iterable[Sample]
) -> Iterator[str]:
    yield f"# {title}\n\n## Overview\n\n{render_overview(sections)}"
    yield from _drawn(with_roles(sections, "settings"))
    yield f"## Samples\n\n{lead}\n"
    for heading, fields in samples:
        lines = (
            f"{name + ':':<12}"
            + clip(as_text(value), _MAX_FIELD_CHARACTERS).replace("\n", "\n" + " " * 12)
            for name, value in fields
            if value not in (None, "")
        )
        yield f"\n### {inline(heading)}\n\n" + code_block("\n".join(lines)) + "\n"


def render_overview(sections: Sequence[Section]) -> str:
    """Draw all but the settings and the samples."""
    return "".join(_drawn(with_roles(sections, "headline", "gates", "notices", "figures")))


def inline(text: str) -> str:
    """Escape text for a line or a table's cell."""
    return _MARKUP.sub(r"\\\g<0>", printable(" ".join(text.split())))


def code_block(text: str) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0) if "`" in text else 0
    fence = "`" * max(3, longest + 1)
    return f"{fence}text\n{printable(text)}\n{fence}"


def _drawn(sections: Iterable[Section]) -> Iterator[str]:
    for section in sections:
        yield f"## {inline(section.title)}\n\n" if section.title else ""
        for block in section.blocks:
            if isinstance(block, Lines):
                form = _FORMS.get(block.style, "> **{}**")
                yield from (form.format(inline(line)) + "\n\n" for line in block.lines)
            elif isinstance(block, Table) and block.rows:
                rule = ["---" if n in block.left else "--:" for n in range(len(block.headings))]
                rows = [map(inline, block.headings), rule, *(map(_cell, row) for row in block.rows)]
                yield "".join(f"| {' | '.join(row)} |\n" for row in rows) + "\n"


def _cell(cell: str | Cell | Chart) -> str:
    if isinstance(cell, Chart):
        filled = round(cell.value * _BAR_WIDTH)
        return "" if cell.reach else "█" * filled + "░" * (_BAR_WIDTH - filled)
    if isinstance(cell, Cell):
        cell = cell.text + f" ({cell.tag})" * bool(cell.tag) + f": {cell.note}" * bool(cell.note)
    return inline(cell)
