"""Write docs/reference.md from the public names' source, which reads the same on every version of Python."""

import ast
import inspect
import re
from functools import cache
from importlib import import_module
from itertools import zip_longest
from pathlib import Path

import toolbudget

ADAPTERS = {
    "ToolBudgetMiddleware": ".adapters.langchain",
    "ToolBudget": ".adapters.pydantic_ai",
    "route_tools": ".adapters.openai_agents",
    "ToolBudgetSearch": ".adapters.fastmcp",
    "ToolBudgetTrim": ".adapters.fastmcp",
}
HOMES = toolbudget._HOMES | ADAPTERS
GROUPS = {
    "Routing": ("router", "selection", "shared_options", "catalog", "tool", "sources", "ranking", "learning", "llm"),
    "Conversations and adapters": ("conversation", "adapters"),
    "Budgets and counting": ("fitting", "budget", "tokens"),
    "Linting and trimming": ("lint",),
    "Providers' shapes": ("providers",),
    "The service's client": ("client",),
}
INTRO = """# Python reference

Import these from `toolbudget`, which also has `__version__`; an adapter is imported from its own module. The examples
run in a clone. The page is made from the docstrings by `UPDATE_SCHEMAS=1 pytest tests/test_package.py`.
"""


def public(name):
    return getattr(import_module(HOMES[name], "toolbudget"), name)


def page():
    errors = [name for name in HOMES if name.endswith("Error")]
    parts = [INTRO]
    for title, packages in GROUPS.items():
        names = [name for one in packages for name in HOMES if HOMES[name].split(".")[1] == one and name not in errors]
        names.sort(key=lambda name: "Args:" not in (public(name).__doc__ or ""))  # what a user builds comes first
        parts += [f"## {title}\n", " · ".join(f"[{name}](#{name.lower()})" for name in names) + "\n"]
        parts += map(_section, names)
    rows = [(f"[{name}](#{name.lower()})", _bases(public(name))) for name in errors]
    return "\n".join([*parts, "## Errors\n", _table(("Error", "Is a"), rows), *map(_section, errors)])


def _section(name):
    thing = public(name)
    module = thing.__module__ if inspect.isclass(thing) else f"toolbudget{HOMES[name]}"
    node, doc = next((node, doc) for found, node, doc in _members(_source(module)) if found == name)
    parts = [f"### {name}\n"]
    parts += [f"From `toolbudget{HOMES[name]}`.\n"] * (name in ADAPTERS)
    if isinstance(node, ast.ClassDef):
        made = _node_of(thing.__init__) if "Args:" in doc else None
        parts += [_code(f"{name}({_parameters(made)})")] if made else []
    else:
        parts.append(_code(_signature(name, node)))
    text, *sections = re.split(r"^(Args|Attributes|Example):\n", doc, flags=re.M)
    sections = {title: inspect.cleandoc("\n" + body) for title, body in zip(sections[::2], sections[1::2], strict=True)}
    parts.append(text.strip() + "\n")
    rows = [line.split(": ", 1) for title in ("Args", "Attributes") for line in sections.get(title, "").splitlines()]
    rows = [(", ".join(f"`{one}`" for one in names.split(", ")), meaning) for names, meaning in rows]
    if isinstance(node, ast.ClassDef):
        rows = _with_members(rows, node, thing, are_arguments=bool(made))
    if described := [row for row in rows if row[1]]:
        parts.append(_table(("Name", "Meaning"), described))
    if plain := [name for name, meaning in rows if not meaning]:
        parts.append(f"It {'also ' * bool(described)}has {', '.join(plain)}.\n")
    return "\n".join(parts + ([_code(sections["Example"], "pycon")] if "Example" in sections else []))


def _with_members(rows, node, thing, are_arguments):
    described = dict(rows)
    for name, member, doc in _members(node):
        if name.startswith("_"):
            continue
        if isinstance(member, ast.Assign) and not doc:  # a method that a wrapper made
            doc, member = inspect.getdoc(getattr(thing, name)), _node_of(getattr(thing, name))
        described[f"`{_signature(name, member)}`"] = _line(doc) or (
            "" if are_arguments else described.pop(f"`{name}`", "")
        )
    return described.items()


def _members(parent):
    """The name, node and docstring of each definition. That of a field or an alias is the string after it."""
    for node, after in zip_longest(parent.body, parent.body[1:]):
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            if not any(isinstance(one, ast.Attribute) for one in node.decorator_list):  # as a setter has
                yield node.name, node, ast.get_docstring(node) or ""
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            doc = after.value.value if isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant) else ""
            for name in ast.unparse(getattr(node, "target", None) or node.targets[0]).strip("()").split(", "):
                yield name, node, doc


def _signature(name, node):
    if isinstance(node, ast.AnnAssign):
        is_plain = node.value and not ast.unparse(node.value).lower().startswith("field(")
        return f"{name}: {_type(node.annotation)}" + (f" = {ast.unparse(node.value)}" if is_plain else "")
    if isinstance(node, ast.Assign):
        return f"async {name}(...)" if isinstance(node.value, ast.Call) else ast.unparse(node)
    returned = re.sub(r"^ServiceCall\[(.*)\]$", r"\1", _type(node.returns))
    if any(ast.unparse(one).endswith("property") for one in node.decorator_list):
        return f"{name}: {returned}"
    return f"{'async ' * isinstance(node, ast.AsyncFunctionDef)}{name}({_parameters(node)}) -> {returned}"


def _parameters(node):
    """Names and defaults. With their types, most would be too long to read."""
    arguments = ast.parse(ast.unparse(node)).body[0].args
    for argument in ast.walk(arguments):
        argument.annotation = None
    return re.sub(r"^(self|cls|registry)\b(, )?", "", ast.unparse(arguments))


def _node_of(function):
    function = inspect.unwrap(function)
    if not inspect.isfunction(function) or not Path(function.__code__.co_filename).is_file():
        return None  # a dataclass has its fields listed
    nodes = ast.walk(_source(function.__module__))
    line = function.__code__.co_firstlineno
    return next(one for one in nodes if isinstance(one, ast.FunctionDef) and one.lineno == line)


@cache
def _source(module):
    return ast.parse(inspect.getsource(import_module(module)))


def _type(annotation):
    return annotation.value if isinstance(getattr(annotation, "value", None), str) else ast.unparse(annotation)


def _bases(error):
    return ", ".join(f"`{base.__name__}`" for base in error.__bases__)


def _line(doc):
    return " ".join(doc.split())


def _code(text, language="py"):
    return f"```{language}\n{text}\n```\n"


def _table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |\n" for line in lines)
