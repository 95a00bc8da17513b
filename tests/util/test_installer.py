"""Which package index the installer uses, with real uv and indexes on loopback."""

import functools
import os
import subprocess
import sys
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from uv import find_uv_bin

from bfclkit import SetupError
from bfclkit._util.installer import uv
from tests.support import ROOT, dead_url

USER_PIP, USER_UV = "home/.config/pip/pip.conf", "home/.config/uv/uv.toml"
PIP_1 = "[global]\nindex-url = {url}/1"
UV_2 = '[[index]]\nname = "own"\nurl = "{url}/2"\ndefault = true'


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


@pytest.fixture
def configure(tmp_path, monkeypatch):
    """Serves indexes 1 to 3, each with that version of `demo`, and applies files and variables."""
    for version in "123":
        name, info = f"demo-{version}-py3-none-any.whl", f"demo-{version}.dist-info"
        write(f"served/{version}/demo/index.html", f'<a href="{name}">{name}</a>')
        with zipfile.ZipFile(f"served/{version}/demo/{name}", "w") as wheel:
            metadata = f"Metadata-Version: 2.1\nName: demo\nVersion: {version}\n"
            wheel.writestr(f"{info}/METADATA", metadata)
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
            wheel.writestr(f"{info}/RECORD", "")
    for name in list(os.environ):
        if name.startswith(("PIP_", "UV_", "XDG_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("HTTPS_PROXY", dead_url())  # The public index is out of reach.
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    monkeypatch.setattr("sys.prefix", str(tmp_path / "venv"))
    for folder in ("project/inner", "cache"):
        Path(folder).mkdir(parents=True)
    monkeypatch.chdir("project/inner")

    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:

        def apply(settings):
            for name, template in settings.items():
                text = template.format(url=f"http://127.0.0.1:{server.server_port}", root=tmp_path)
                if name.isupper():
                    monkeypatch.setenv(name, text)
                else:
                    write(tmp_path / name, text)

        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield apply
        server.shutdown()


def install(folder):
    uv("pip", "install", "demo", "--python", sys.executable, "--target=out", folder=folder)
    return [path.stem for path in folder.glob("out/*.dist-info")]


@pytest.mark.parametrize(
    "settings",
    [
        {USER_PIP: "[global]\nindex_url = {url}/2"},
        {USER_PIP: "[install]\nindex-url = {url}/2", "venv/pip.conf": PIP_1},
        {USER_PIP: PIP_1, "venv/pip.conf": "[global]\nindex-url = {url}/2"},
        {USER_PIP: PIP_1, "PIP_INDEX_URL": "{url}/2", "UV_DEFAULT_INDEX": ""},
        {USER_PIP: PIP_1, "a.ini": "[global]\nindex-url={url}/2", "PIP_CONFIG_FILE": "../../a.ini"},
        {"PIP_INDEX_URL": "{url}/2", "PIP_EXTRA_INDEX_URL": "{url}/1 file://{root}/absent"},
        {USER_PIP: PIP_1 + "\nextra-index-url =\n file://{root}/absent\n file://{root}/served/2"},
        {USER_PIP: PIP_1, "PIP_FIND_LINKS": "{root}/absent ../../served/2/demo"},
        {USER_PIP: "[global]\nindex-url={url}/3\nno-index=yes\nfind-links={url}/2/demo/"},
        {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "{root}/served/2/demo"},
        {USER_UV: UV_2, "PIP_INDEX_URL": "{url}/3", "PIP_FIND_LINKS": "{url}/3/demo/"},
        {USER_UV: '[pip]\nindex-url = "{url}/2"', "PIP_NO_INDEX": "1"},
        {USER_UV: "compile-bytecode = true", "PIP_INDEX_URL": "{url}/2"},
        {"project/uv.toml": UV_2, USER_UV: 'index-url = "{url}/3"', USER_PIP: PIP_1},
        {"project/uv.toml": UV_2, USER_UV: '[pip]\nindex-url = "{url}/3"'},
        {"project/uv.toml": 'no-index = true\nfind-links = ["../served/2/demo"]', USER_PIP: PIP_1},
        {"project/uv.toml": 'override-dependencies = ["demo==9"]\nindex-url = "../served/2"'},
        {"project/pyproject.toml": UV_2.replace("[[", "[[tool.uv."), USER_PIP: PIP_1},
        {"project/uv.toml": '[[index]]\nname="x"\nurl="{url}/3"\nexplicit=true'}
        | {"PIP_INDEX_URL": "{url}/2"},
        {"project/uv.toml": 'index-url = "{url}/3"', "UV_DEFAULT_INDEX": "{url}/2"},
        {USER_UV: 'index-url = "{url}/3"', "UV_NO_CONFIG": "1", "PIP_INDEX_URL": "{url}/2"},
        {"a.toml": UV_2, "UV_CONFIG_FILE": "../../a.toml", USER_PIP: PIP_1},
    ],
)
def test_the_promised_index_is_used(configure, tmp_path, settings):
    configure(settings)
    assert install(tmp_path / "cache") == ["demo-2"]


@pytest.mark.parametrize("name", [USER_PIP, "project/uv.toml"])
def test_a_broken_file_is_named_and_no_other_index_is_used(configure, tmp_path, name):
    configure({name: "http://me:private@host"})
    with pytest.raises(SetupError, match=Path(name).name) as raised:
        install(tmp_path / "cache")
    assert "private" not in str(raised.value)


def test_it_works_in_a_new_environment_with_neither_pip_nor_dependencies(configure, tmp_path):
    configure({"PIP_NO_INDEX": "1", "new/pip.conf": "[global]\nfind-links = {url}/2/demo/"})
    uv("venv", "--allow-existing", "--python", sys.executable, "new", folder=tmp_path)
    program = (
        "import pathlib, sys, types\n"
        "sys.modules['uv'] = types.SimpleNamespace(find_uv_bin=lambda: sys.argv[1])\n"
        "from bfclkit._util.installer import uv\n"
        "uv('pip', 'install', 'demo', '--python', sys.executable, folder=pathlib.Path())\n"
    )
    env = os.environ | {"PYTHONPATH": str(ROOT)}
    subprocess.run([tmp_path / "new/bin/python", "-c", program, find_uv_bin()], env=env, check=True)
    assert list(tmp_path.glob("new/lib/*/site-packages/demo-2.dist-info"))
