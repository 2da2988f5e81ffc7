"""Tools from typed Python functions and pydantic models."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Annotated, Any, get_type_hints

from docstring_parser import parse
from pydantic import BaseModel, Field, PydanticUserError, ValidationError, create_model
from pydantic.fields import FieldInfo

from toolbudget.errors import LoadError, ToolCallError
from toolbudget.tool import Json, Tool
from toolbudget.walk import properties, walk


@dataclass(frozen=True)
class TypedFunction:
    """A function that is called with JSON values, and receives the enums, dates and models that it declares."""

    function: Callable[..., Any]
    parameters: type[BaseModel] = field(compare=False)

    def __call__(self, /, **arguments: Any) -> Any:
        signature = _signature(self.function)
        names = {f"field_{at}": name for at, name in enumerate(signature)}
        fields = {str(info.alias): key for key, info in self.parameters.model_fields.items()}
        others = {name: value for name, value in arguments.items() if name not in fields}
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.values())
        if unknown := [name for name in others if not takes_any or name in _bound(self.function)]:
            raise ToolCallError(f"there is no parameter {unknown[0]!r:.100}; it takes {', '.join(fields) or 'none'}")
        try:
            parsed = self.parameters.model_validate(arguments)
        except ValidationError as error:
            problems = (f"{'.'.join(map(str, one['loc']))}: {one['msg']}" for one in error.errors()[:5])
            raise ToolCallError(f"invalid arguments: {'; '.join(problems)}") from None
        values = {}
        for key, value in parsed:
            default = signature[names[key]].default
            is_plain = default is not inspect.Parameter.empty and not isinstance(default, FieldInfo)
            # A default goes as itself, where pydantic would pass a copy.
            values[names[key]] = default if is_plain and key not in parsed.model_fields_set else value
        leading = [values.pop(name) for name, one in signature.items() if one.kind is one.POSITIONAL_ONLY]
        return self.function(*leading, **values, **others)


def tool_from_callable(source: Callable[..., Any], name: str | None = None) -> Tool:
    """The name comes from the function or class, and descriptions from its docstring (Google, NumPy or Sphinx)."""
    described = source.func if isinstance(source, partial) and not hasattr(source, "__name__") else source
    name = name or getattr(described, "__name__", None)
    if not name:
        raise LoadError(f"{source!r} has no __name__ to name the tool by")
    try:
        parameters = source if isinstance(source, type) and issubclass(source, BaseModel) else _parameters(source)
        schema = parameters.model_json_schema()
    except (PydanticUserError, NameError, TypeError, ValueError) as error:
        raise LoadError(f"{name}: its parameters have no JSON Schema: {str(error).splitlines()[0]}") from None
    docstring = parse(inspect.cleandoc(described.__doc__ or ""))
    for parameter in docstring.params:
        if parameter.description and parameter.arg_name in properties(schema):
            schema["properties"][parameter.arg_name].setdefault("description", parameter.description)
    for _, node in walk(schema):
        if isinstance(node.get("default"), float) and not math.isfinite(node["default"]):
            del node["default"]  # JSON cannot say it
    schema.pop("title", None)
    schema.pop("description", None)
    function = None if parameters is source else TypedFunction(source, parameters)
    return Tool(name, (docstring.description or "").strip(), schema, function=function)


def _signature(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    if isinstance(function, partial):  # after `update_wrapper`, `inspect` would pass over what it binds
        function = partial(function.func, *function.args, **function.keywords)
    return inspect.signature(function).parameters


def _bound(function: Callable[..., Any]) -> set[str]:
    """What a partial has filled in, such as a key or a user's id, is not for a model to see or change."""
    if not isinstance(function, partial):
        return set()
    return {*inspect.signature(function.func).bind_partial(*function.args).arguments, *function.keywords}


def _parameters(function: Callable[..., Any]) -> type[BaseModel]:
    hints = get_type_hints(function.func if isinstance(function, partial) else function, include_extras=True)
    fields: Json = {}
    bound = _bound(function)
    for at, parameter in enumerate(_signature(function).values()):
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD) and parameter.name not in bound:
            default = ... if parameter.default is parameter.empty else parameter.default
            # Aliased, so that a parameter may be called `schema`, `model_config` or `_id`.
            alias = Field(alias=parameter.name)
            hint = hints.get(parameter.name, Any)
            # pydantic passes over the text in `Annotated[int, "..."]`, which agent frameworks take as a description.
            notes = [Field(description=note) for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
            fields[f"field_{at}"] = (Annotated[hint, alias, *notes[:1]], default)
    return create_model("Arguments", **fields)
