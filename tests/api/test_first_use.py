"""Getting the default model, on machines unlike ours."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from bfclkit.agents.local import model as local
from tests.support import cli


def test_without_the_models_wheel_the_remedy_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    outcome = cli("run")
    assert outcome.status == 2
    assert "Name a model with --model and --base-url" in outcome.err


def test_the_model_is_asked_of_the_mirror():
    asked = []

    class EmptyMirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

        do_GET = do_HEAD

    with HTTPServer(("127.0.0.1", 0), EmptyMirror) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        variables = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{mirror.server_port}",
            "HF_HUB_CACHE": str(Path("hub").absolute()),
            "BFCLKIT_CACHE": str(Path("cache").absolute()),
        }
        program = "from bfclkit.agents.local.model import weights; weights()"
        ended = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True)
        mirror.shutdown()
    assert any(path.startswith(f"/{local.REPOSITORY}/resolve/") for path in asked)
    assert b"SetupError" in ended.stderr
