"""Installs bfclkit as users do, in clean environments outside the checkout, and runs the main job.

    python scripts/check_install.py [--python PATH] CHECK...

Run it with a Python that has uv, such as the one in `.venv`.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
UV = [sys.executable, "-m", "uv", "--quiet"]
# These need neither the network nor the development tools, and use most of what we depend on.
TESTS_OF_OLDEST = [
    "tests/suites/bfcl/test_web.py",
    "tests/agents/test_servers.py",
    "tests/api/test_python.py",
    "tests/agents/test_openai_clients.py",
    "tests/suites/bfcl/test_answers.py::test_java_values_are_source_text",
    "tests/suites/bfcl/test_answers.py::test_random_splinters_never_crash_a_parser",
    "tests/suites/bfcl/test_conversations.py::test_vector_memory_finds_by_meaning_without_torch",
]


class Environment:
    def __init__(self, folder, base_python):
        self.folder = folder
        self.python = folder / "env" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
        self.run(*UV, "venv", "--python", base_python, "env")

    def run(self, *command, **variables):
        options = {"cwd": self.folder, "env": {**os.environ, **variables}, "check": True}
        return subprocess.run(command, stdout=subprocess.PIPE, **options).stdout

    def install(self, *arguments):
        self.run(*UV, "pip", "install", "--python", self.python, *arguments)

    def wheel(self):
        self.run(*UV, "build", "--wheel", "--out-dir", "dist", ROOT)
        return next(self.folder.glob("dist/*.whl"))

    def main_job(self, *flags, **variables):
        command = [self.python, "-m", "bfclkit.run", "--samples", "2", "--json", *flags]
        summary = json.loads(self.run(*command, **variables))
        if not (summary["correct_samples"] and summary["official"]["agreed"]):
            sys.exit(f"The main job went wrong: {summary}")

    def makes_tables(self):
        program = "import bfclkit; bfclkit.BFCLDataset().to_dataset().to_pandas()"
        self.run(self.python, "-c", program)


def wheel(environment):
    environment.install(environment.wheel())
    files = [path for path in (environment.folder / "env").rglob("*") if not path.is_symlink()]
    megabytes = sum(path.stat().st_size for path in files) / 1e6
    print(f"The install takes {megabytes:.0f} MB.")
    if megabytes >= 750 or any(path.match("torch-*.dist-info") for path in files):
        sys.exit("The install must stay under 750 MB, and without torch.")
    environment.main_job()


def git(environment):
    environment.install(f"bfclkit @ git+{ROOT.as_uri()}")
    environment.main_job()


def oldest(environment):
    environment.install("--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml")
    environment.install("--no-deps", environment.wheel())
    environment.install("pytest", "pytest-xdist")
    environment.main_job()
    tests = [str(ROOT / name) for name in TESTS_OF_OLDEST]
    subprocess.run([environment.python, "-m", "pytest", "-q", *tests], check=True)


def beside_bfcl_eval(environment):
    # Without torch, which is gigabytes and bears on nothing here.
    overrides = environment.folder / "overrides.txt"
    overrides.write_text('sentence-transformers; sys_platform == "never"')
    environment.install(environment.wheel(), "bfcl-eval==2026.3.23", "--override", overrides)
    environment.main_job()
    environment.makes_tables()


def beside_hello_agents(environment):
    environment.install(environment.wheel(), "hello-agents==0.2.7")
    environment.main_job()
    environment.makes_tables()


def offline(environment):
    environment.install(environment.wheel())
    environment.run(environment.python, "-m", "bfclkit", "fetch", BFCLKIT_CACHE="filled")
    cache = (environment.folder / "filled").rename(environment.folder / "copied")
    for link in cache.glob("official-*/bin/python*"):
        link.unlink()  # On the other machine, Python is somewhere else.
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        nowhere = f"http://127.0.0.1:{closed.getsockname()[1]}"
        cut_off = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HF_ENDPOINT"), nowhere)
        cut_off |= {"BFCLKIT_CACHE": "copied", "HF_HOME": "empty", "UV_CACHE_DIR": "empty"}
        environment.main_job(**cut_off)
        agent = "bfclkit.testing:GroundTruth"
        environment.main_job(
            "--agent", agent, "--category", "simple_python,memory_vector", **cut_off
        )


if __name__ == "__main__":
    checks = (wheel, git, oldest, beside_bfcl_eval, beside_hello_agents, offline)
    by_name = {check.__name__.replace("_", "-"): check for check in checks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="+", choices=by_name)
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    for name in arguments.checks:
        with tempfile.TemporaryDirectory() as scratch:
            by_name[name](Environment(Path(scratch), arguments.python))
        print(f"{name}: ok", flush=True)
