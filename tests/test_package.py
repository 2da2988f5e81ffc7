import asyncio
import doctest
import inspect
import os
import re
import subprocess
import sys
import threading
import typing
from pathlib import Path

import pytest

import toolbudget
from tests import reference
from tests.serving import serving
from toolbudget import errors
from toolbudget.providers.table import FORMATS

ROOT = Path(__file__).parents[1]
HEAVY = "{'fastembed', 'onnxruntime', 'numpy', 'sklearn', 'sqlalchemy', 'fastapi', 'mcp'}"


def test_every_public_name_is_the_thing_and_not_a_module_of_its_name():
    assert {"Router", "load_tools", "count_request"} <= set(toolbudget.__all__)
    for name in set(toolbudget.__all__) - {"FormatName", "TrimLevel"}:
        assert getattr(toolbudget, name).__name__ == name
    assert typing.get_args(toolbudget.FormatName) == tuple(FORMATS)


def test_dir_shows_every_error_and_the_version_and_imports_nothing():
    program = "import sys, toolbudget; print(*dir(toolbudget), *(one for one in sys.modules if 'toolbudget.' in one))"
    shown = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert set(shown) == {*toolbudget.__all__, "__version__"} >= {one for one in vars(errors) if one.endswith("Error")}
    assert f'version = "{toolbudget.__version__}"' in (ROOT / "pyproject.toml").read_text()


def test_the_type_of_every_public_field_is_public():
    internal = {
        "CallCounts",
        "Classifier",
        "Examples",
        "HttpOperation",
        "MergedOperations",
        "PreparedCatalog",
        "Source",
    }
    sources = (path.read_text(encoding="utf-8") for path in (ROOT / "router" / "toolbudget").rglob("*.py"))
    ours = {name for source in sources for name in re.findall(r"^class (\w+)", source, re.MULTILINE)}
    classes = {base for name in toolbudget.__all__ for base in getattr(reference.public(name), "__mro__", ())}
    fields = (field for one in classes if one.__name__ in ours for field in inspect.get_annotations(one).items())
    # As text, since some types are imported only for type checkers.
    met = {word for name, hint in fields if not name.startswith("_") for word in re.findall(r"\w+", str(hint))}
    assert (met & ours) - set(toolbudget.__all__) == internal


def test_the_reference_is_current_and_whole():
    stored, page = ROOT / "docs" / "reference.md", reference.page()
    if os.environ.get("UPDATE_SCHEMAS"):
        stored.write_text(page, encoding="utf-8")
    assert stored.read_text(encoding="utf-8") == page, "run this test with UPDATE_SCHEMAS=1"
    for name in reference.HOMES:
        assert f"### {name}\n" in page
        doc = reference.public(name).__doc__ or ""
        assert "Example:" in doc or not inspect.isclass(reference.public(name)), name


@pytest.fixture(scope="module")
def service_url(examples, tmp_path_factory):
    with serving(tmp_path_factory.mktemp("service") / "toolbudget.db", tools=(str(examples),)) as http:
        yield str(http.base_url)


@pytest.mark.parametrize("name", [name for name in reference.HOMES if ">>>" in (reference.public(name).__doc__ or "")])
def test_a_docstrings_example_runs(name, service_url, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = reference.public(name).__doc__.replace("http://127.0.0.1:8000", service_url)
    names = {one: reference.public(one) for one in reference.HOMES}
    assert not doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, names, name, None, 0)).failed


def test_the_async_forms_give_the_same_and_leave_the_event_loop_free(examples):
    threads, query = set(), "will it rain in Lisbon?"

    class Messages(list):
        def __iter__(self):
            threads.add(threading.current_thread())
            return super().__iter__()

    router = toolbudget.Router(examples, window=8_000, lazy=True)
    body = {"model": "gpt-4.1", "messages": Messages([{"role": "user", "content": query}])}
    conversation = toolbudget.Conversation(router)
    picked = asyncio.run(router.aroute(messages=body["messages"], max_tools=2))
    turn, fitted = asyncio.run(conversation.aprepare(body)), asyncio.run(toolbudget.afit(body, router=router))
    assert threads and threading.current_thread() not in threads
    assert picked == router.route(query, max_tools=2) and turn.body == conversation.prepare(body).body
    assert fitted.request == toolbudget.fit(body, router=router).request


def test_linting_imports_none_of_the_routers_dependencies(examples):
    program = (
        "import atexit, sys; from toolbudget.cli import main;"
        f"atexit.register(lambda: print({HEAVY} & sys.modules.keys())); main(['lint', sys.argv[1]])"
    )
    done = subprocess.run([sys.executable, "-c", program, examples], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")
