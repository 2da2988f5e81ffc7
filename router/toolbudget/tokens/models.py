"""A model's context window and prices."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

from toolbudget.errors import InputError, UnknownModelError
from toolbudget.tokens.price_list import look_up

DEFAULT_WINDOW = 128_000


@dataclass(frozen=True)
class Prices:
    """US dollars per million tokens, or None where no price is known."""

    input: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    output: float | None = None


@dataclass(frozen=True)
class ModelInfo:
    name: str | None
    window: int
    window_source: Literal["model", "given", "default"]
    prices: Prices = Prices()


@lru_cache(maxsize=1024)
def model_info(model: str | None, window: int | None = None) -> ModelInfo:
    """What is known of `model`, however its name is spelled. `window` replaces the model's own."""
    if window is not None and window < 1:
        raise InputError(f"the window must be at least 1 token, not {window}")
    found = look_up(model) if model else {}
    info = ModelInfo(model, DEFAULT_WINDOW, "default", Prices(**found.get("prices", {})))
    if window:
        return replace(info, window=window, window_source="given")
    if found.get("window"):
        return replace(info, window=found["window"], window_source="model")
    if model:
        raise UnknownModelError(f"the context window of {model!r:.100} is not known; pass window= or --window")
    return info
