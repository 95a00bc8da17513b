"""What the release's web tools send and say, read from their source.

The module itself cannot be loaded, since it imports SerpAPI's client.
"""

from __future__ import annotations

import ast
import functools
from typing import Any

from bfclkit.suites.bfcl.release import pinned


def no_results_error() -> dict[str, str]:
    """Return what the model is told when a search gives no list of results."""
    return dict(_constant_dict("search_engine_query", "error"))


def browser_headers() -> dict[str, str]:
    """Return the headers with which pages are fetched. Sites answer according to them."""
    return dict(_constant_dict("fetch_url_content", "User-Agent"))


@functools.cache
def _constant_dict(method: str, key: str) -> Any:
    """Find the dict in `method` that has `key` and holds only constants."""
    path = pinned.package_dir() / "eval_checker/multi_turn_eval/func_source_code/web_search.py"
    nodes = ast.walk(ast.parse(path.read_bytes()))
    function = next(n for n in nodes if isinstance(n, ast.FunctionDef) and n.name == method)
    constants = (
        ast.literal_eval(node)
        for node in ast.walk(function)
        if isinstance(node, ast.Dict) and all(isinstance(v, ast.Constant) for v in node.values)
    )
    return next(constant for constant in constants if key in constant)
