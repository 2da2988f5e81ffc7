"""The newest Claude models refuse a request in which anything before their own thinking has changed."""

from toolbudget.fitting.meter import Meter
from toolbudget.fitting.result import Omitted
from toolbudget.formats.request import Request
from toolbudget.formats.thinking import binds_thinking, has_thinking, without_thinking
from toolbudget.tokens.models import base_model


def without_bound_thinking(original: Request, fitted: Request, meter: Meter) -> tuple[Request, list[Omitted]]:
    """Once a request is changed, all of its thinking goes: what earlier calls were sent is not known here."""
    if not meter.counter.keeps_reasoning or fitted.body == original.body:
        return fitted, []
    thoughtful = list(filter(has_thinking, fitted.messages))
    if not thoughtful or not binds_thinking(base_model(meter.model or "")):
        return fitted, []
    tokens = meter.messages(thoughtful).tokens - meter.messages(list(map(without_thinking, thoughtful))).tokens
    left_out = Omitted("history", "thinking", max(0, tokens), "the model refuses it once the request has changed")
    return fitted.with_messages(list(map(without_thinking, fitted.messages))), [left_out]
