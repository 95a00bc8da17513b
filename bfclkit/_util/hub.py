"""Model files from Hugging Face, fetched once and then used offline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from bfclkit._util.secrets import Redactor
from bfclkit.core.errors import SetupError


def model_files(repository: str, revision: str, names: Sequence[str]) -> dict[str, Path]:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    paths = {}
    for name in names:
        path = try_to_load_from_cache(repository, name, revision=revision)
        try:
            if not isinstance(path, str):
                path = hf_hub_download(repository, name, revision=revision)
        except Exception as error:  # Its HTTP library, and so its errors, differ by version.
            raise SetupError(
                f"Cannot download {repository} from Hugging Face: "
                f"{Redactor().error(str(error)).strip()} To use a mirror, set HF_ENDPOINT."
            ) from None
        paths[name] = Path(path)
    return paths
