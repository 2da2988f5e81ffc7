"""A model's context window and prices: from genai-prices, unless the user describes the model."""

import os
import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from numbers import Real
from typing import Any, Literal

from toolbudget.errors import InputError, LoadError, UnknownModelError
from toolbudget.tokens.price_list import PRICE_NAMES, listed_windows, look_up
from toolbudget.tool import Json

DEFAULT_WINDOW = 128_000
MODELS_VARIABLE = "TOOLBUDGET_MODELS"
# The price list has no window for these.
_MISSING_WINDOWS = {r"gemini-(2\.5|3(\.\d)?)-(pro|flash)(-preview|$)": 1_048_576, r"gpt-4\.5": 128_000}
# GPT-5's 400,000 tokens are 272,000 of input and 128,000 of output, however short the answer is.
_SPLIT_WINDOW = ("gpt-5", 400_000, 272_000)


@dataclass(frozen=True)
class Prices:
    """US dollars per million tokens, or None where no price is known.

    Example:
        >>> Prices(input=2.0, output=8.0).usd(500_000, 125_000)
        2.0
    """

    input: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None
    output: float | None = None
    tiers: tuple[tuple[str, int, float], ...] = ()
    """A price's name, a length of input, and what that price becomes for a request longer than that."""

    def usd(self, input: int, output: int = 0, cache_read: int = 0, cache_write: int = 0) -> float | None:
        """The cost of one request. `input` includes the tokens read from and written to the cache."""
        prices = self
        for name, start, price in self.tiers:
            if input > start:
                prices = replace(prices, tiers=(), **{name: price})
        if prices.input is None:
            return None
        read = prices.input if prices.cache_read is None else prices.cache_read
        written = prices.input if prices.cache_write is None else prices.cache_write
        fresh = max(0, input - cache_read - cache_write)
        return (fresh * prices.input + cache_read * read + cache_write * written + output * (prices.output or 0)) / 1e6


@dataclass(frozen=True)
class ModelInfo:
    """A model's window and prices.

    Example:
        >>> model = Router("schemas/examples").route("hi", model="gpt-4.1", window=8_000).cost.model
        >>> model.window, model.window_source
        (8000, 'given')
    """

    name: str | None
    window: int
    window_source: Literal["model", "given", "default"]
    prices: Prices = Prices()
    max_input: int | None = None
    """Where the provider takes less input than the window."""


_described: dict[str, Json] = {}


def describe_model(
    name: str, *, like: str | None = None, window: int | None = None, prices: dict[str, float] | None = None
) -> None:
    """Add a model for this process, or correct one. It is counted, and by default sized and priced, `like` another."""
    _read_models_file()
    _described[name.lower()] = _description(like, window, prices)
    for cached in (model_info, known_window, prices_of):
        cached.cache_clear()


@lru_cache(maxsize=1024)
def model_info(model: str | None, window: int | None = None) -> ModelInfo:
    """What is known of `model`, however its name is spelled. `window` replaces the model's own."""
    if window is not None and (not isinstance(window, Real) or window < 1):
        raise InputError(f"the window must be at least 1 token, not {window!r:.40}")
    if window or not model:
        return ModelInfo(model, window or DEFAULT_WINDOW, "given" if window else "default", prices_of(model))
    name = base_model(model)
    own = _description_of(model).get("window") or look_up(name).get("window") or _missing_window(name)
    if not own:
        raise UnknownModelError(f"the context window of {model!r:.100} is not known; pass window= or --window")
    family, whole, most = _SPLIT_WINDOW
    return ModelInfo(model, own, "model", prices_of(model), most if family in name and own == whole else None)


@lru_cache(maxsize=1024)
def known_window(model: str | None) -> int | None:
    try:
        return model_info(model).window
    except UnknownModelError:
        return None


@lru_cache(maxsize=1024)
def prices_of(model: str | None) -> Prices:
    if not model:
        return Prices()
    listed, own = look_up(base_model(model)), _description_of(model).get("prices") or {}
    tiers = ((name, *tier) for name, tiers in listed.get("tiers", {}).items() if name not in own for tier in tiers)
    return Prices(**listed.get("prices", {}) | own, tiers=tuple(tiers))


def suggested_models() -> list[str]:
    """Names to offer a user, starting with those that they described. Many others are known too."""
    _read_models_file()
    listed = (name for name, window in listed_windows().items() if window or _missing_window(name))
    return list(dict.fromkeys([*_described, *sorted(listed)]))


def base_model(model: str) -> str:
    """The name under which `model` is counted and looked up."""
    return str(_description_of(model).get("like") or model).lower()


def _missing_window(name: str) -> int | None:
    return next((size for pattern, size in _MISSING_WINDOWS.items() if re.search(pattern, name)), None)


def _description_of(model: str) -> Json:
    _read_models_file()
    return _described.get(model.lower(), {})


@cache
def _read_models_file() -> None:
    if not (path := os.environ.get(MODELS_VARIABLE)):
        return
    from toolbudget.sources.document import read_document

    document = read_document(path)
    if len(document.values) != 1 or not isinstance(document.values[0], dict):
        raise LoadError(f"{path}:1: expected one object, with an entry for each model")
    for name, entry in document.values[0].items():
        try:
            if not isinstance(entry, dict) or entry.keys() - {"like", "window", "prices"}:
                raise InputError("expected an object with like, window or prices")
            _described[str(name).lower()] = _description(entry.get("like"), entry.get("window"), entry.get("prices"))
        except InputError as error:
            raise LoadError(f"{path}:{document.line((0, name))}: {name}: {error}") from None


def _description(like: Any, window: Any, prices: Any) -> Json:
    if not isinstance(like, str | None):
        raise InputError(f"like must be a model's name, not {like!r:.40}")
    if window is not None and (type(window) is not int or window < 1):
        raise InputError(f"the window must be a count of tokens, not {window!r:.40}")
    are_prices = isinstance(prices, dict) and all(
        name in PRICE_NAMES and isinstance(price, int | float) and price >= 0 for name, price in prices.items()
    )
    if prices is not None and not are_prices:
        raise InputError(f"prices must give dollars per million tokens for any of {', '.join(PRICE_NAMES)}")
    return {"like": like, "window": window, "prices": prices}
