"""Installing pinned packages into the cache, through the user's own package index."""

from __future__ import annotations

import os
import re
import subprocess
from pathlib import Path

from bfclkit._util.package_index import IndexSettings, index_settings
from bfclkit._util.secrets import Redactor, environment_without_secrets
from bfclkit.core.errors import SetupError

TIME_LIMIT = 900


def uv(*arguments: str | Path, folder: Path) -> None:
    """Run `uv pip install` or `uv venv` on the user's package index.

    It runs in `folder`, out of reach of a project's other uv settings.
    """
    from uv import find_uv_bin

    index = index_settings()
    try:
        done = subprocess.run(
            [find_uv_bin(), "--quiet", *arguments, *(["--no-index"] if index.no_index else [])],
            cwd=folder,
            env=_environment(index),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIME_LIMIT,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"uv did not finish: {error}") from None
    if done.returncode:
        output = re.sub(r"//[^/\s]*@", "//", done.stderr.decode(errors="replace")[-1500:])
        raise SetupError(
            f"{Redactor().error(output).strip()}\n"
            "Check the network. To use a mirror, set PIP_INDEX_URL or UV_DEFAULT_INDEX."
        )


def _environment(index: IndexSettings) -> dict[str, str]:
    own = {name: value for name, value in os.environ.items() if name.startswith("UV_") and value}
    inherited = {n: v for n, v in environment_without_secrets().items() if not n.startswith("UV_")}
    environment = index.variables | inherited | own
    if "UV_CONFIG_FILE" in own:
        environment["UV_CONFIG_FILE"] = str(Path(own["UV_CONFIG_FILE"]).absolute())
    # A variable, since a link's login would show in the list of processes.
    if links := ",".join(filter(None, [own.get("UV_FIND_LINKS"), *index.find_links])):
        environment["UV_FIND_LINKS"] = links
    return environment
