"""Rerank chunks with one of fastembed's cross-encoders."""

import os
import threading
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from toolbudget.errors import EncoderError
from toolbudget.ranking import hub

DEFAULT_RERANKER = "Xenova/ms-marco-MiniLM-L-6-v2"
_MODEL_FILES = (hub.BASE_FILE, hub.MODEL_FILE)
_TOKENIZER_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_loading = threading.Lock()


class CrossEncoder:
    """A Hugging Face repository with an ONNX export, or a folder that holds one. It is loaded on first use."""

    def __init__(self, model: str | None = None) -> None:
        self.model = model or os.environ.get("TOOLBUDGET_RERANKER") or DEFAULT_RERANKER

    def __call__(self, query: str, texts: list[str]) -> Iterable[float]:
        with _loading:
            model = _load(self.model)
        query, *texts = (text.encode(errors="replace").decode() for text in (query, *texts))
        # One at a time: on a CPU, padding a batch to its longest text costs more than batching saves.
        return list(model.rerank(query, texts, batch_size=1))


@cache
def _load(model: str) -> Any:
    from fastembed.common.model_description import ModelSource
    from fastembed.rerank.cross_encoder import TextCrossEncoder

    folder = Path(model).expanduser()
    if not folder.is_dir():
        try:
            folder = hub.download(model, [hub.BASE_FILE, *_TOKENIZER_FILES])
        except EncoderError as error:
            cause = str(error).splitlines()[0]
            raise EncoderError(f"{cause}\nConnect once, or name a local model folder as the reranker.") from error
    file = next((name for name in _MODEL_FILES if (folder / name).is_file()), None)
    if file is None:
        raise EncoderError(f"{folder} holds none of {', '.join(_MODEL_FILES)}")
    name = f"toolbudget:{folder / file}"
    if all(known["model"] != name for known in TextCrossEncoder.list_supported_models()):
        TextCrossEncoder.add_custom_model(name, ModelSource(hf=name), file)
    try:
        return TextCrossEncoder(name, cache_dir=str(folder), specific_model_path=str(folder))
    except Exception as error:  # onnxruntime's and tokenizers' errors share no base class
        raise EncoderError(f"cannot load the reranker in {folder}: {error}") from error
