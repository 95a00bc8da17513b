"""What the commands that ask a model share."""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bfclkit._util.secrets import Redactor, secrets_in_fields, secrets_in_url, without_secret_fields
from bfclkit.api.suites import SUITES
from bfclkit.cli import output
from bfclkit.runner.life_cycle import Finished, Forecast, Runner
from bfclkit.runner.target import endpoint_headers


def run_suite(name: str, arguments: argparse.Namespace, options: Mapping[str, Any]) -> int:
    runner = Runner(SUITES[name], SUITES, lambda folder: resume_command(arguments, folder))
    with output.kept_for_the_result():
        outcome = runner.run(arguments.agent, options)
    return show_outcome(outcome, as_json=arguments.json)


def show_outcome(outcome: Finished | Forecast, *, as_json: bool) -> int:
    if isinstance(outcome, Finished):
        return output.show_runs([outcome.summary], as_json=as_json)
    output.print_result(vars(outcome), str(outcome), as_json=as_json)
    return output.DONE


def resume_command(arguments: argparse.Namespace, run: Path | None = None) -> str:
    """Return the command as it was typed, without its secrets and with --resume."""
    words = list(arguments.command_line)
    for index in reversed(range(len(words))):
        if words[index].partition("=")[0] == "--resume":
            has_value = words[index + 1 : index + 2] == [arguments.resume]
            del words[index : index + 1 + has_value]
    headers = endpoint_headers(arguments.header)
    urls = re.findall(r"https?://[^\s,]+", " ".join(words))
    secrets = [*secrets_in_fields([headers]), *(s for url in urls for s in secrets_in_url(url))]
    words = [Redactor(secrets).error(_without_keys_in_json(word)) for word in words]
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
