"""Tools from typed Python functions and pydantic models."""

import inspect
import math
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

from docstring_parser import parse
from pydantic import BaseModel, Field, PydanticUserError, create_model

from toolbudget.errors import LoadError
from toolbudget.tool import Json, Tool
from toolbudget.walk import properties, walk


def tool_from_callable(source: Callable[..., Any]) -> Tool:
    """The name comes from the function or class, and descriptions from its docstring (Google, NumPy or Sphinx)."""
    name = getattr(source, "__name__", None)
    if not name:
        raise LoadError(f"{source!r} has no __name__ to name the tool by")
    try:
        is_model = isinstance(source, type) and issubclass(source, BaseModel)
        schema: Json = source.model_json_schema() if is_model else _signature_schema(source)  # type: ignore[attr-defined]
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        raise LoadError(f"{name}: its parameters have no JSON Schema: {str(error).splitlines()[0]}") from None
    docstring = parse(inspect.cleandoc(source.__doc__ or ""))
    for parameter in docstring.params:
        if parameter.description and parameter.arg_name in properties(schema):
            schema["properties"][parameter.arg_name].setdefault("description", parameter.description)
    for _, node in walk(schema):
        if isinstance(node.get("default"), float) and not math.isfinite(node["default"]):
            del node["default"]  # JSON cannot say it
    schema.pop("title", None)
    schema.pop("description", None)
    return Tool(name, (docstring.description or "").strip(), schema)


def _signature_schema(function: Callable[..., Any]) -> Json:
    hints = get_type_hints(function, include_extras=True)
    fields: Json = {}
    for at, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            default = ... if parameter.default is parameter.empty else parameter.default
            # Aliased, so that a parameter may be called `schema`, `model_config` or `_id`.
            alias = Field(alias=parameter.name)
            hint = hints.get(parameter.name, Any)
            # pydantic passes over the text in `Annotated[int, "..."]`, which agent frameworks take as a description.
            notes = [Field(description=note) for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
            fields[f"field_{at}"] = (Annotated[hint, alias, *notes[:1]], default)
    return create_model("Arguments", **fields).model_json_schema()
