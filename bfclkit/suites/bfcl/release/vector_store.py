"""What the vector memory uses of sentence-transformers and faiss, on onnxruntime and numpy."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

from bfclkit._util.files import cache_dir, write_atomically
from bfclkit._util.hub import model_files

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_MAX_TOKENS = 256


def files() -> list[Path]:
    """Fetch the tokenizer and the model into bfclkit's cache, and return their paths."""
    folder = cache_dir() / "models" / f"all-MiniLM-L6-v2-{REVISION[:8]}"
    names = ("tokenizer.json", "onnx/model.onnx")
    missing = [name for name in names if not (folder / name).exists()]
    for name, source in model_files(REPOSITORY, REVISION, missing).items() if missing else ():
        write_atomically(folder / name, source.read_bytes())
    return [folder / name for name in names]


class SentenceTransformer:
    def __init__(self, name: str, device: str) -> None:
        tokenizer, model = files()
        self._tokenizer = Tokenizer.from_file(str(tokenizer))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        onnxruntime.disable_telemetry_events()
        self._session = onnxruntime.InferenceSession(str(model), providers=["CPUExecutionProvider"])
        # Every question of a scenario starts by embedding the same stored texts.
        self._embedding = functools.lru_cache(maxsize=8192)(self._embed)

    def get_sentence_embedding_dimension(self) -> int:
        return len(self._embedding(""))

    def encode(self, texts: Sequence[Any], normalize_embeddings: bool) -> Any:
        return np.stack([self._embedding(str(text).strip()) for text in texts])

    def _embed(self, text: str) -> Any:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        inputs = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        mean = self._session.run(None, inputs)[0][0].mean(axis=0)
        return mean / np.linalg.norm(mean)


class IndexFlatIP:
    def __init__(self, dimension: int) -> None:
        self.dimension = dimension


class IndexIDMap:
    """Exact search by inner product. A memory holds 50 entries at most."""

    def __init__(self, index: IndexFlatIP) -> None:
        self._vectors: dict[int, Any] = {}

    def add_with_ids(self, vectors: Any, ids: Any) -> None:
        assert len(vectors) == len(ids), "not same nb of vectors as ids"
        self._vectors.update(zip(ids.tolist(), vectors, strict=True))

    def remove_ids(self, ids: Any) -> None:
        for entry in ids.tolist():
            self._vectors.pop(entry, None)

    def reset(self) -> None:
        self._vectors.clear()

    def search(self, queries: Any, k: int) -> tuple[Any, Any]:
        assert k > 0
        scores = np.array([vector @ queries[0] for vector in self._vectors.values()])
        # Of equal scores, faiss keeps the earliest entries, and lists the latest of those first.
        kept = np.sort(np.argsort(-scores, kind="stable")[:k])
        best = kept[np.argsort(scores[kept], kind="stable")[::-1]]
        return scores[best][None], np.array(list(self._vectors))[best][None]
