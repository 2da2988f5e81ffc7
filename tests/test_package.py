import subprocess
import sys

import toolbudget

HEAVY = "{'fastembed', 'onnxruntime', 'numpy', 'sklearn', 'sqlalchemy', 'fastapi', 'mcp'}"


def test_every_public_name_is_the_thing_and_not_a_module_of_its_name():
    assert {"Router", "load_tools", "count_request"} <= set(toolbudget.__all__)
    assert [getattr(toolbudget, name).__name__ for name in toolbudget.__all__] == toolbudget.__all__


def test_linting_imports_none_of_the_routers_dependencies(examples):
    program = (
        "import atexit, sys; from toolbudget.cli import main;"
        f"atexit.register(lambda: print({HEAVY} & sys.modules.keys())); main(['lint', sys.argv[1]])"
    )
    done = subprocess.run([sys.executable, "-c", program, examples], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("set()\n")
