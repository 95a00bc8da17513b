"""Sets up `.venv` in this checkout if need be, then runs its Python with the given arguments.

    python scripts/dev.py -m bfclkit.run --samples 10
    python scripts/dev.py -m pytest

It needs only Python 3.10 or newer.
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TOOL_MODULES = {"pytest", "ruff", "mypy"}


def set_up(extras):
    stamp = ENVIRONMENT / f"installed{extras}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing bfclkit{extras} into {ENVIRONMENT}", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(ENVIRONMENT, with_pip=True, symlinks=os.name != "nt")
    if subprocess.run([PYTHON, "-c", "import uv"], capture_output=True).returncode:
        subprocess.run([PYTHON, "-m", "pip", "install", "--quiet", "uv"], check=True)
    # bfclkit's own installer gives uv the package index that pip is set to use.
    program = (
        "import sys; from bfclkit._util.installer import uv; from pathlib import Path; "
        f"uv('pip', 'install', '--python', sys.executable, '-e', '.{extras}', folder=Path())"
    )
    subprocess.run([PYTHON, "-c", program], cwd=ROOT, check=True)
    stamp.write_text(wanted)


def main():
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("bfclkit needs Python 3.10 or newer.")
    try:
        set_up("[dev]" if TOOL_MODULES.intersection(sys.argv[1:3]) else "")
    except subprocess.CalledProcessError:
        sys.exit("The set-up failed; the cause is above. On Debian it needs python3-venv.")
    command = [str(PYTHON), *sys.argv[1:]]
    if os.name == "nt":
        sys.exit(subprocess.run(command).returncode)
    os.execv(PYTHON, command)


if __name__ == "__main__":
    main()
