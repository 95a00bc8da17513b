"""The command that goes on with a run."""

from __future__ import annotations

import argparse
import json
import os
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from bfclkit.core.secrets import Redactor, secrets_in_url, without_secret_fields


def resume_command(
    arguments: argparse.Namespace, redactors: Sequence[Redactor], run: Path | None = None
) -> str:
    """The command as it was typed, less its secrets, with --resume."""
    words = list(arguments.command_line)
    for index in reversed(range(len(words))):
        if words[index].partition("=")[0] == "--resume":
            has_value = words[index + 1 : index + 2] == [arguments.resume]
            del words[index : index + 1 + has_value]
    in_search_url = Redactor(secrets_in_url(getattr(arguments, "search_url", None) or ""))
    words = [_without_keys_in_json(word) for word in words]
    for redactor in (in_search_url, *redactors):
        words = [redactor.error(word) for word in words]
    words = ["bfclkit", *words, "--resume", *([str(run)] if run else [])]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _without_keys_in_json(word: str) -> str:
    flag, brace, rest = word.partition("{")
    try:
        fields = json.loads(brace + rest)
    except ValueError:
        return word
    masked = without_secret_fields(fields)
    return word if masked == fields else flag + json.dumps(masked, ensure_ascii=False)
