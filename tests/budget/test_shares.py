import pytest

from toolbudget import Budget
from toolbudget.budget.shares import SHARES
from toolbudget.errors import InputError


def test_what_there_is_to_spend():
    assert Budget(200_000, reserved_output=8_000, safety_margin=2_000).available == 190_000
    assert Budget(200_000).available == 200_000 - 20_000 - 2_000


def test_the_default_shares():
    assert [str(Budget().share(name)) for name in SHARES] == ["2-5%", "2-8%", "30-50%", "15-30%", "5-15%", "10-20%"]
    assert [Budget().tools.status(share) for share in (0.019, 0.02, 0.08, 0.081)] == [
        "under",
        "within",
        "within",
        "over",
    ]
    assert Budget(100_000, history=(0.1, 0.29)).ceiling("history") == 29_000


def test_an_output_limit_replaces_the_headroom_and_is_always_covered():
    assert Budget().for_request("gpt-4o").reserve == 12_800
    assert Budget().for_request("gpt-4o", 500).reserve == 500
    assert Budget(reserved_output=900).for_request("gpt-4o", 500).reserve == 900
    assert Budget(reserved_output=900).for_request("gpt-4o", 4000).reserve == 4000


def test_gpt_5_takes_less_input_than_its_window():
    assert Budget(safety_margin=0).for_request("gpt-5", 500).available == 272_000


@pytest.mark.parametrize(
    "settings", [{"window": 0}, {"tools": (2, 8)}, {"safety_margin": -1}, {"window": 1000, "reserved_output": 1000}]
)
def test_a_budget_that_makes_no_sense_is_refused(settings):
    with pytest.raises(InputError):
        Budget(**settings)
