"""Download models, and build the default one into the cache."""

import hashlib
import logging
import shutil
import tempfile
from pathlib import Path

from toolbudget.config import cache_dir
from toolbudget.errors import EncoderError

BASE_MODEL = "Xenova/all-MiniLM-L6-v2"
BASE_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
BASE_FILE = "onnx/model.onnx"
MODEL_FILE = "model.onnx"
_TOKENIZER_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_BUILD_VERSION = b"1"  # raise when the graph or the tokenisation changes, so that no old vector is reused
_CONNECT_SECONDS = 60
_log = logging.getLogger("toolbudget")


def download(repository: str, files: list[str], revision: str | None = None) -> Path:
    """The folder that holds `files`, from the Hugging Face cache if they are there. It fails at once if offline."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

    paths = []
    for name in files:
        try:
            cached = try_to_load_from_cache(repository, name, revision=revision)
            if not isinstance(cached, str):
                # Asked once first, since the download itself sleeps and retries for half a minute when offline.
                get_hf_file_metadata(hf_hub_url(repository, name, revision=revision), timeout=_CONNECT_SECONDS)
                cached = hf_hub_download(repository, name, revision=revision)
            paths.append(cached)
        except Exception as error:  # the hub client raises its own, httpx's and the system's errors
            cause = (str(error).strip() or repr(error)).splitlines()[0]
            raise EncoderError(
                f"cannot download {name} of {repository} from Hugging Face: {cause}\n"
                f"Connect once, set HF_ENDPOINT to a mirror, copy {cache_dir()} from a machine that has run "
                "toolbudget, or pass a local model folder as the encoder."
            ) from error
    return Path(paths[0].removesuffix(str(Path(files[0]))))


def download_base() -> Path:
    return download(BASE_MODEL, [BASE_FILE, *_TOKENIZER_FILES], BASE_REVISION)


def tuned_key(difference: Path) -> str:
    return f"toolbudget-minilm-{hashlib.sha256(_BUILD_VERSION + difference.read_bytes()).hexdigest()[:12]}"


def tuned_folder(difference: Path) -> Path:
    """Build the model on first use. The folder appears whole or not at all, however many processes start at once."""
    folder = cache_dir() / "models" / tuned_key(difference)
    if folder.is_dir():
        return folder
    import numpy as np
    from filelock import FileLock

    from toolbudget.ranking import minilm

    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"), tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            if not folder.is_dir():
                _log.info("Building the encoder in %s, once, from a 90 MB download", folder)
                base = download_base()
                (draft := Path(scratch, "model")).mkdir()
                for name in _TOKENIZER_FILES:
                    shutil.copyfile(base / name, draft / name)
                weights = minilm.apply_difference(minilm.read_weights(base / BASE_FILE), dict(np.load(difference)))
                minilm.write_model(weights, draft / MODEL_FILE)
                draft.rename(folder)
    except OSError as error:
        raise EncoderError(
            f"cannot build the encoder in {folder}: {error}. Set TOOLBUDGET_CACHE to a writable folder."
        ) from error
    return folder
