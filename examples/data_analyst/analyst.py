"""A data analyst's tools. From the root of the checkout:

bfclkit audit examples/data_analyst/cases.yaml --tools examples/data_analyst/analyst.py:TOOLS
"""

from pathlib import Path

from bfclkit.parsing.expressions import Evaluator, parse_expression


def read_file(path: str) -> str:
    """Read a text file, such as a CSV table.

    Args:
        path: The file's name.
    """
    return _inside_this_folder(path).read_text(encoding="utf-8")


def calculate(expression: str) -> float:
    """Work out an arithmetic expression, such as a mean.

    Args:
        expression: Numbers with + - * / and brackets, for example (1 + 2 + 3) / 3.
    """
    # The model's text is parsed and computed within bounds. It is never run as code.
    return round(float(Evaluator().value(parse_expression(expression.strip()))), 4)


def write_file(path: str, content: str) -> str:
    """Save text as a file, such as a Markdown report.

    Args:
        path: The file's name.
        content: The whole text.
    """
    _inside_this_folder(path).write_text(content, encoding="utf-8")
    return f"Saved {path}"


def _inside_this_folder(path: str) -> Path:
    if Path.cwd().resolve() not in Path(path).resolve().parents:
        raise PermissionError(f"{path} is outside the working folder")
    return Path(path)


TOOLS = [read_file, calculate, write_file]
