import pytest

from tests.serving import serving


@pytest.fixture(scope="package")
def shared(examples, tmp_path_factory):
    """One service over the example files. Tests may add registries of their own names to it."""
    with serving(tmp_path_factory.mktemp("shared") / "toolbudget.db", tools=(str(examples),)) as http:
        yield http


@pytest.fixture
def database(tmp_path):
    return tmp_path / "toolbudget.db"


@pytest.fixture
def registry(request):
    """The path of a registry that is this test's own."""
    return f"/v1/registries/{request.node.originalname[:60]}"
