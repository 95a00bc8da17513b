"""Fetching the default model once, and serving it for the length of a run."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from bfclkit._util.files import cache_dir
from bfclkit._util.hub import model_files
from bfclkit._util.secrets import environment_without_secrets
from bfclkit._util.text import say
from bfclkit.agents.endpoint.settings import Endpoint
from bfclkit.core.errors import SetupError

REPOSITORY = "ibm-granite/granite-4.0-350m"
REVISION = "bd8a1497065c0d6ba1ef19af6b0d2b14bacf71c2"
NAME = "granite-4.0-350m-q8-local"
CONTEXT_TOKENS = 16_384
# A model this small can repeat itself until its context is full.
MAX_REPLY_TOKENS = 1024


def weights() -> Path:
    import filelock

    path = cache_dir() / "models" / f"granite-4.0-350m-{REVISION[:8]}-q8.gguf"
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(path.with_suffix(".lock")):
        if not path.exists():
            from bfclkit.agents.local.convert import SOURCE_FILES, convert

            say(f"Fetching {REPOSITORY} (0.7 GB) and converting it to 8 bits. This happens once.")
            draft = path.with_suffix(".tmp")
            convert(model_files(REPOSITORY, REVISION, SOURCE_FILES), draft)
            draft.replace(path)
    return path


@contextlib.contextmanager
def serve(settings: Endpoint, context_tokens: int = CONTEXT_TOKENS) -> Iterator[Endpoint]:
    """Start a server of the default model, and yield `settings` pointed at it."""
    if importlib.util.find_spec("xllamacpp") is None:
        raise SetupError(
            "The local default model needs xllamacpp, which has no wheel for this platform. "
            "Name a model with --model and --base-url, or build it: pip install xllamacpp"
        )
    # Any web page can reach a port on loopback.
    key = secrets.token_hex(16)
    orders = {
        "path": str(weights()),
        "name": NAME,
        "key": key,
        "context": context_tokens,
        "max_tokens": MAX_REPLY_TOKENS,
    }
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            [sys.executable, str(Path(__file__).with_name("server.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment_without_secrets(),
            encoding="utf-8",
            errors="replace",
        ) as process,
    ):
        assert process.stdin and process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):
                print(json.dumps(orders), file=process.stdin, flush=True)
            line = next((line for line in process.stdout if line.startswith("listening ")), None)
            if line is None:
                log.seek(0)
                raise SetupError(
                    f"The local model did not start: {log.read()[-800:].decode(errors='replace')}\n"
                    "Name another model with --model and --base-url."
                )
            yield replace(settings, model=NAME, base_url=line.split()[1] + "/v1", api_key=key)
        finally:
            process.kill()
