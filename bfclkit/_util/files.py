"""Reading the files that people bring, and replacing ours atomically."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bfclkit._util import jsonio
from bfclkit.core.errors import InputError

MAX_FILE_BYTES = 2**30

_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_BETWEEN_ITEMS = re.compile(r"\s*,?\s*")


@dataclass(frozen=True)
class Oversized:
    """A JSON line whose nesting or integers are beyond what Python reads."""

    text: str


def cache_dir() -> Path:
    if chosen := os.environ.get("BFCLKIT_CACHE"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("bfclkit", appauthor=False)


def read_text(path: Path) -> str:
    """Read a file in UTF-8, or in the UTF-16 that Windows tools write."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than the limit of 1 GiB. Split it.")
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text. Save the file as UTF-8.") from None


def read_records(path: Path) -> Iterator[tuple[int, Any]]:
    """Yield each value of a JSON Lines file or item of a JSON array, with its line number."""
    text = read_text(path)
    position = _skip(_BETWEEN_VALUES, text, 0)
    in_array = text.startswith("[", position)
    gap = _BETWEEN_ITEMS if in_array else _BETWEEN_VALUES
    position = _skip(_BETWEEN_VALUES, text, position + in_array)
    line, counted = 1, 0
    while position < len(text) and not (in_array and text[position] == "]"):
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = _read_value(text, position, one_per_line=not in_array)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {line}: not valid JSON ({error.msg}). "
                "Repair the line, or delete it if it was cut off."
            ) from None
        yield line, value
        position = _skip(gap, text, position)
    if in_array and text[position:].strip() != "]":
        raise InputError(f"{path}, line {line}: the file must end with the ']' of its JSON array.")


def _skip(gap: re.Pattern[str], text: str, position: int) -> int:
    match = gap.match(text, position)
    return match.end() if match else position


def _read_value(text: str, start: int, *, one_per_line: bool) -> tuple[Any, int]:
    end = text.find("\n", start) if one_per_line else -1
    try:
        if end >= 0:
            try:
                return jsonio.loads(text[start:end]), end
            except json.JSONDecodeError:
                pass  # The value may go on over several lines.
        return json.JSONDecoder().raw_decode(text, start)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        if not one_per_line:
            raise json.JSONDecodeError("too deep, or too long a number", text, start) from None
        end = end if end >= 0 else len(text)
        return Oversized(text[start:end]), end


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(6).hex()}.tmp")
    try:
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
