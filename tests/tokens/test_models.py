import os
import subprocess
import sys
from datetime import datetime

import pytest

from toolbudget import describe_model
from toolbudget.errors import InputError, UnknownModelError
from toolbudget.tokens import price_list
from toolbudget.tokens.counter import counter_for
from toolbudget.tokens.models import Prices, model_info


def run(code, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    code = f"import sys; from toolbudget.tokens.models import *; {code}"
    return subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("model", "window"),
    [
        ("gpt-4o", 128_000),
        ("OpenAI/GPT-4o-2024-08-06", 128_000),
        ("ft:gpt-4o-mini-2024-07-18:acme::abc", 128_000),
        ("anthropic:claude-haiku-4.5", 200_000),
        ("claude-sonnet-4@20250514", 200_000),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000),
        ("bedrock/amazon.nova-pro-v1:0", 300_000),
        ("models/gemini-2.5-pro", 1_048_576),
        ("gemini-3-pro-preview", 1_048_576),
    ],
)
def test_the_usual_spellings_are_known(model, window):
    info = model_info(model)
    assert (info.window, info.window_source) == (window, "model")
    assert 0 < info.prices.input < info.prices.output


def test_an_unknown_model_needs_a_window_and_no_model_has_a_default():
    with pytest.raises(UnknownModelError, match="window= or --window"):
        model_info("in-house-7b")
    assert (model_info("in-house-7b", 8000).window, model_info("in-house-7b", 8000).window_source) == (8000, "given")
    assert (model_info(None).window, model_info(None).window_source) == (128_000, "default")
    assert model_info("gpt-4o", 8000).prices == model_info("gpt-4o").prices


def test_a_price_does_not_depend_on_the_hour_at_which_it_is_looked_up(monkeypatch):
    found = []
    for hour in (3, 8, 20):

        class Clock(datetime):
            @classmethod
            def now(cls, tz=None, hour=hour):
                return datetime.now(tz).replace(hour=hour)

        monkeypatch.setattr(price_list, "datetime", Clock)
        found.append(price_list._search("deepseek-chat")["prices"])
    assert found[0] == found[1] == found[2]
    assert found[0]["input"] > 0


def test_a_requests_cost_follows_the_cache_and_the_tiers():
    prices = Prices(input=2, cache_read=0.5, output=10, tiers=(("input", 1000, 4),))
    assert prices.usd(1000, output=100, cache_read=400) == pytest.approx((600 * 2 + 400 * 0.5 + 1000) / 1e6)
    assert prices.usd(2000) == pytest.approx(8000 / 1e6)
    assert Prices().usd(1000) is None


def test_a_described_model_overrides_the_list():
    describe_model("support-deployment", like="gpt-4o", prices={"input": 1.5})
    info = model_info("support-deployment")
    assert (info.window, info.prices.input, info.prices.output) == (128_000, 1.5, model_info("gpt-4o").prices.output)
    assert counter_for("support-deployment").family == "gpt-4-chat"
    with pytest.raises(InputError, match="prices"):
        describe_model("other-deployment", prices={"inptu": 1})


def test_models_are_described_in_a_file(tmp_path):
    (path := tmp_path / "models.yaml").write_text("mine:\n  window: 9000\n")
    assert run("print(model_info('mine').window)", TOOLBUDGET_MODELS=path).stdout == "9000\n"
    path.write_text("mine:\n  window: 9000\nyours:\n  window: large\n")
    assert "models.yaml:3: yours: the window" in run("model_info('mine')", TOOLBUDGET_MODELS=path).stderr


def test_a_second_process_does_not_import_the_price_list(tmp_path):
    code = "print(model_info('gpt-4o').window, 'genai_prices' in sys.modules)"
    (tmp_path / "models.json").write_text("{damaged")
    assert [run(code, TOOLBUDGET_CACHE=tmp_path).stdout for _ in range(2)] == ["128000 True\n", "128000 False\n"]
