"""Finds the user's package index in uv's and pip's settings, and words it for uv.

`scripts/dev.py` imports this before any dependency is installed.
"""

from __future__ import annotations

import configparser
import importlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import url2pathname

from bfclkit.core.errors import SetupError

_UV_INDEX_VARIABLES = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_INDEX")
_UV_INDEX_KEYS = ("index", "index-url", "extra-index-url", "no-index")
_TRUE = ("1", "true", "yes", "on", "y", "t")


@dataclass
class IndexSettings:
    """What uv must be told, beyond the variables and user-level files that it reads itself."""

    variables: dict[str, str] = field(default_factory=dict)
    find_links: list[str] = field(default_factory=list)
    no_index: bool = False


def index_settings() -> IndexSettings:
    """Return the first index named by uv's variables, uv's files, or else pip's settings."""
    if any(map(os.environ.get, _UV_INDEX_VARIABLES)):
        return IndexSettings()
    if named := os.environ.get("UV_CONFIG_FILE"):
        project_file, other_files = None, [Path(named)]
    elif _is_true(os.environ.get("UV_NO_CONFIG", "")):
        project_file, other_files = None, []
    else:
        project_file, other_files = _uv_project_file(), _uv_user_files()
    project = _read_uv(project_file) if project_file else {}
    settings = _from_uv(project, project_file.parent) if project_file else IndexSettings()
    tables = [project, *map(_read_uv, other_files)]
    if not any(table.get(key) for table in tables for key in _UV_INDEX_KEYS):
        of_pip = _from_pip(_read_pip())
        settings.variables = of_pip.variables | settings.variables
        settings.find_links += of_pip.find_links
        settings.no_index = of_pip.no_index
    return settings


def _uv_project_file() -> Path | None:
    for folder in (Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(folder / "uv.toml"):  # noqa: PTH113 (Path raises without permission)
            return folder / "uv.toml"
        if _read_uv(folder / "pyproject.toml"):
            return folder / "pyproject.toml"
    return None


def _uv_user_files() -> list[Path]:
    if os.name == "nt":
        folders = _paths("APPDATA") + _paths("PROGRAMDATA")
    else:
        folders = _paths("XDG_CONFIG_HOME", "~/.config") + _paths("XDG_CONFIG_DIRS", "/etc/xdg")
        folders.append(Path("/etc"))
    return [folder / "uv/uv.toml" for folder in folders]


def _read_uv(path: Path) -> dict[str, Any]:
    """Return a file's settings as `uv pip` sees them."""
    try:
        text = path.read_text(encoding="utf-8")
        table = _toml().loads(text)
    except OSError:
        return {}
    except ValueError as error:
        if path.name == "pyproject.toml":
            return {}  # uv passes over it too.
        raise SetupError(f"Cannot read {path}: {error}") from None
    if path.name == "pyproject.toml":
        table = table.get("tool", {}).get("uv", {})
    settings = {**table, **table.get("pip", {})}
    # An explicit index serves only the packages that a project assigns to it.
    indexes = [index for index in settings.get("index", ()) if not index.get("explicit")]
    return settings | {"index": indexes} if "index" in settings else settings


def _toml() -> Any:
    # On Python 3.10, a new environment has only the parser inside pip.
    for name in ("tomllib", "tomli", "pip._vendor.tomli"):
        try:
            return importlib.import_module(name)
        except ImportError:
            continue
    raise SetupError("Reading uv's settings on Python 3.10 needs tomli. Install it.")


def _from_uv(table: dict[str, Any], folder: Path) -> IndexSettings:
    """Take only the index. A project's pins and overrides must not reach bfclkit's packages."""
    default = _as_url(table["index-url"], folder) if "index-url" in table else ""
    defaults: list[str] = []
    others: list[str] = []
    links = [_as_url(link, folder) for link in table.get("find-links", ())]
    for index in table.get("index", ()):
        url = _as_url(index["url"], folder)
        if index.get("format") == "flat":
            links.append(url)
        else:
            # uv looks up an index's login under its name.
            named = f"{index['name']}={url}" if "name" in index else url
            (defaults if index.get("default") else others).append(named)
    others += [_as_url(url, folder) for url in table.get("extra-index-url", ())]
    variables = {
        "UV_DEFAULT_INDEX": defaults[0] if defaults else default,
        "UV_INDEX": " ".join(others),
        "UV_INDEX_STRATEGY": table.get("index-strategy", ""),
        "UV_KEYRING_PROVIDER": table.get("keyring-provider", ""),
        "UV_INSECURE_HOST": " ".join(table.get("allow-insecure-host", ())),
        "UV_NATIVE_TLS": "1" if table.get("native-tls") else "",
        "UV_SYSTEM_CERTS": "1" if table.get("system-certs") else "",
    }
    return IndexSettings(_without_blanks(variables), links, bool(table.get("no-index")))


def _pip_files() -> list[Path]:
    """List pip's files, of which the later ones win. pip itself may not be installed."""
    named = os.environ.get("PIP_CONFIG_FILE", "")
    if named == os.devnull:
        return []
    if os.name == "nt":
        name, old = "pip.ini", "~/pip"
        system = [folder / "pip" for folder in _paths("PROGRAMDATA")]
        user = [folder / "pip" for folder in _paths("APPDATA")]
    else:
        name, old = "pip.conf", "~/.pip"
        system = [
            *(folder / "pip" for folder in _paths("XDG_CONFIG_DIRS", "/etc/xdg")),
            Path("/etc"),
        ]
        user = [folder / "pip" for folder in _paths("XDG_CONFIG_HOME", "~/.config")]
    if sys.platform == "darwin":
        system.append(Path("/Library/Application Support/pip"))
        user.append(_expanded("~/Library/Application Support/pip"))
    user = [] if named and Path(named).exists() else [_expanded(old), *user]
    files = [folder / name for folder in (*system, *user, Path(sys.prefix))]
    return [*files, Path(named)] if named else files


def _read_pip() -> dict[str, str]:
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _pip_files():
        parser = configparser.RawConfigParser()
        try:
            parser.read(path)
        except (configparser.Error, UnicodeError):
            # The parser's message quotes the line, which may hold a password.
            raise SetupError(f"Cannot read {path}: it is not a valid pip configuration.") from None
        for section in sections.keys() & parser.sections():
            sections[section] |= _pip_options(parser.items(section))
    variables = [(name[4:], value) for name, value in os.environ.items() if name.startswith("PIP_")]
    layers = (sections["global"], sections["install"], _pip_options(variables))
    return {name: value for layer in layers for name, value in _without_blanks(layer).items()}


def _pip_options(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name.lower().replace("_", "-").removeprefix("--"): value for name, value in pairs}


def _from_pip(options: dict[str, str]) -> IndexSettings:
    extra = " ".join(_existing(options.get("extra-index-url", "").split()))
    variables = {
        "UV_INDEX_URL": options.get("index-url") and _as_url(options["index-url"], Path.cwd()),
        "UV_EXTRA_INDEX_URL": extra,
        # pip takes the best version on any index, where uv would stop at the first that has one.
        "UV_INDEX_STRATEGY": extra and "unsafe-best-match",
        "UV_INSECURE_HOST": " ".join(options.get("trusted-host", "").split()),
        "SSL_CERT_FILE": options.get("cert") and str(_expanded(options["cert"]).absolute()),
    }
    links = list(_existing(options.get("find-links", "").split()))
    return IndexSettings(_without_blanks(variables), links, _is_true(options.get("no-index", "")))


def _existing(locations: list[str]) -> Iterator[str]:
    """Yield each as a URL, but for the missing folders that pip passes over and uv fails on."""
    for location in locations:
        url = _as_url(location, Path.cwd())
        parts = urlsplit(url)
        if parts.scheme != "file" or os.access(url2pathname(parts.path), os.R_OK):
            yield url


def _as_url(location: str, folder: Path) -> str:
    """Make a path absolute, since uv runs in another folder."""
    if "://" in location or location.startswith("file:"):
        return location
    return (folder / _expanded(location)).resolve().as_uri()


def _paths(variable: str, default: str = "") -> list[Path]:
    listed = os.environ.get(variable) or default
    return [_expanded(path) for path in listed.split(os.pathsep) if path]


def _expanded(path: str) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (Path raises for a user without a home)


def _is_true(value: str) -> bool:
    return value.lower() in _TRUE


def _without_blanks(values: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in values.items() if value}
