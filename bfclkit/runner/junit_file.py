"""A JUnit file that never shows an earlier command's outcome."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from bfclkit._util.current_folder import absolute
from bfclkit._util.files import write_atomically
from bfclkit._util.outputs import JUNIT, require_own_output
from bfclkit._util.secrets import Redactor
from bfclkit.core.errors import BfclkitError


@contextlib.contextmanager
def red_until_done(junit: str | Path | None) -> Iterator[None]:
    """Have the file show a failure until the work inside writes it, even after a kill."""
    junit = junit if isinstance(junit, str | Path) else None  # The options' check refuses it.
    if junit is not None:
        show_failure(junit, "The command did not finish.")
    try:
        yield
    except (BfclkitError, OSError) as error:
        if junit is not None:
            with contextlib.suppress(BfclkitError, OSError):
                show_failure(junit, Redactor().error(str(error)))
        raise


def show_failure(junit: str | Path, message: str) -> None:
    from bfclkit.report.junit import render_failure

    require_own_output(absolute(junit), "--junit", JUNIT)
    write_atomically(absolute(junit), render_failure(message))
