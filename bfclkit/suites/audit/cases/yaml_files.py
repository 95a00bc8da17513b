"""YAML with JSON's scalars, so that `no`, `007`, `12:30` and dates stay the text they look like."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, ClassVar

import yaml

from bfclkit._util.files import read_text
from bfclkit.core.errors import InputError
from bfclkit.traces.trace import MAX_DEPTH

# Aliases let a few lines stand for any amount of data.
_MOST_VALUES_BY_ALIAS = 1_000_000
_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,99})",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
_Base: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_Base):  # type: ignore[misc]
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {
        None: [
            (f"tag:yaml.org,2002:{tag}", re.compile(rf"({form})\Z"))
            for tag, form in _SCALARS.items()
        ]
    }


class Document:
    def __init__(self, node: yaml.Node, data: Any) -> None:
        self._node = node
        self.data = data

    def line(self, path: list[str | int]) -> int:
        """Return the line of the deepest part of `path` that exists."""
        node: Any = self._node
        mark = node
        for part in path:
            if isinstance(node, yaml.SequenceNode) and isinstance(part, int):
                node = mark = node.value[part]
            elif isinstance(node, yaml.MappingNode):
                mark, node = next((p for p in node.value if p[0].value == part), (mark, None))
        return int(mark.start_mark.line) + 1


def read_documents(path: Path) -> list[Document]:
    text = read_text(path)
    loader = _Loader(text)
    documents = []
    try:
        _check_size(text)
        while loader.check_node():
            node = loader.get_node()
            _check_keys(node, set())
            documents.append(Document(node, loader.construct_document(node)))
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else str(path)
        raise InputError(
            f"{place}: not valid YAML ({getattr(error, 'problem', None) or error}). "
            "Indent with spaces, and quote text that has ': ' in it."
        ) from None
    return [document for document in documents if document.data is not None]


def _check_size(text: str) -> None:
    """Refuse too large a document from its events, before any data is built."""
    sizes: dict[str | None, int] = {}
    unclosed: list[tuple[str | None, int]] = []
    count = by_alias = 0
    for event in yaml.parse(text, _Loader):
        count += 1
        if isinstance(event, yaml.CollectionStartEvent):
            unclosed.append((event.anchor, count))
            sizes[event.anchor] = _MOST_VALUES_BY_ALIAS + 1  # An alias within would never end.
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = unclosed.pop()
            sizes[anchor] = count - start
        elif isinstance(event, yaml.AliasEvent):
            count += sizes.get(event.anchor, 0)
            by_alias += sizes.get(event.anchor, 0)
        if len(unclosed) > MAX_DEPTH or by_alias > _MOST_VALUES_BY_ALIAS:
            mark: Any = event.start_mark
            problem = f"over {MAX_DEPTH} levels, or {_MOST_VALUES_BY_ALIAS:,} values by alias"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


def _check_keys(node: yaml.Node, visited: set[int]) -> None:
    """Make keys text, and refuse two equal ones, of which PyYAML would keep the second."""
    if isinstance(node, yaml.ScalarNode) or id(node) in visited:
        return
    visited.add(id(node))
    names = set()
    for item in node.value:
        if isinstance(node, yaml.MappingNode):
            key, item = item
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in names:
                    problem = f"the key {key.value!r} is there twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                names.add(key.value)
                key.tag = "tag:yaml.org,2002:str"
        _check_keys(item, visited)


class _Dumper(yaml.SafeDumper):
    """Quotes whatever any reader would take for another type: YAML 1.1's, or ours."""


_Dumper.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(rf"({_SCALARS['float']})\Z"), None
)


def as_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, allow_unicode=True, sort_keys=False)
