import pytest

from toolbudget import load_tools


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="session")
def catalog(examples):
    return load_tools(examples)


@pytest.fixture
def ran():
    """The names of the tools that ran."""
    return []
