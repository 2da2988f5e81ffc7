"""What the service answers, as objects."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeVar

from toolbudget import errors
from toolbudget.budget.shares import Status
from toolbudget.errors import InputError, ToolbudgetError, ToolCallError
from toolbudget.providers.tool_format import FormatName
from toolbudget.selection.result import LeftOut, Picked
from toolbudget.tool import Json, Tool
from toolbudget.walk import copy_json

T = TypeVar("T")


class ServiceError(ToolbudgetError):
    """The service refused a request, or could not be reached, in which case `status` is None.

    Example:
        >>> try:
        ...     with Client("http://127.0.0.1:8000") as client:
        ...         client.resolve("get_forecast", {})
        ... except ServiceError as error:
        ...     print(error.status)
        422
    """

    def __init__(self, message: str, status: int | None = None, problem: Json | None = None) -> None:
        super().__init__(message)
        self.status, self.problem = status, problem or {}


# What the local router would raise is raised here too, so that one `except` serves both.
_BOTH: dict[str, type[ServiceError]] = {
    name: type(name, (ServiceError, kind), {})
    for name, kind in vars(errors).items()
    if isinstance(kind, type) and issubclass(kind, InputError)
}


def service_error(status: int, problem: Json) -> ServiceError:
    kind = _BOTH.get(str(problem.get("code")), ServiceError)
    return kind(problem.get("detail") or f"the service answered {status}", status, problem)


def build(kind: type[T], values: Json) -> T:
    """Keys that a newer service adds are passed over."""
    names: list[Any] = list(fields(kind))  # type: ignore[arg-type]
    return kind(**{one.name: values[one.name] for one in names})


@dataclass(frozen=True)
class RemoteCost:
    """The `Cost` of a `RemoteSelection`.

    Example:
        >>> with Client("http://127.0.0.1:8000") as client:
        ...     client.route("will it rain in Lisbon?", model="gpt-4.1").cost.status
        'under'
    """

    tokens: int
    share: float
    status: Status
    window: int
    overhead: int
    all_tokens: int
    saved: int
    usd_per_1000: float | None


@dataclass(frozen=True)
class RemoteSelection:
    """The `Selection` that a `Client` gives.

    Example:
        >>> with Client("http://127.0.0.1:8000") as client:
        ...     client.route("will it rain in Lisbon?", format="anthropic").tools()[0]["name"]
        'get_forecast'
    """

    selected: tuple[Picked, ...]
    left_out: tuple[LeftOut, ...]
    cost: RemoteCost
    confidence: float
    answer: Json = field(repr=False)
    """The service's whole answer."""
    resolver: Callable[..., Any] | None = field(default=None, repr=False, compare=False)

    @classmethod
    def read(cls, answer: Json) -> "RemoteSelection":
        selected = tuple(build(Picked, one) for one in answer["selected"])
        left_out = tuple(build(LeftOut, one) for one in answer["left_out"])
        return cls(selected, left_out, build(RemoteCost, answer["cost"]), answer["confidence"], answer)

    @property
    def ids(self) -> list[str]:
        return [picked.id for picked in self.selected]

    def tools(self, format: FormatName | None = None) -> list[Json]:
        """The value of the request's `tools`, in the format that was asked of `route`."""
        if format and format != self.answer["format"]:
            raise InputError(f"these tools are for {self.answer['format']}; pass format={format!r} to route")
        tools: list[Json] = copy_json(self.answer["tools"])
        return tools

    def resolve(self, name: str, arguments: Json | str | None = None) -> Any:
        """A model's call of an offered tool as a `Call`. It asks the service, so await it after `AsyncClient`."""
        if not self.resolver:
            raise InputError("this selection came from no client")
        return self.resolver(name, arguments, among=self)

    def to_dict(self) -> Json:
        answer: Json = copy_json(self.answer)
        return answer

    def id_of(self, name: str) -> str:
        """The id of the offered tool that a model called by `name`."""
        for one in self.answer["selected"]:
            if name in (one["name"], one["id"]):
                return str(one["id"])
        raise ToolCallError(f"{name!r:.100} is not one of the tools offered: {', '.join(self.ids) or 'none'}")


@dataclass(frozen=True)
class RegistryInfo:
    """A registry of the service, as it stands after a write.

    Example:
        >>> with Client("http://127.0.0.1:8000", registry="shop") as client:
        ...     client.replace([{"name": "cancel"}]).tools
        1
    """

    name: str
    version: str
    """Pass it as `if_match`, to write only if nobody else has since."""
    tools: int
    read_only: bool
    policy: Json
    learned: bool


class ToolList(NamedTuple):
    """A registry's tools, and the version to pass as `if_match`.

    Example:
        >>> with Client("http://127.0.0.1:8000") as client:
        ...     tools, version = client.read()
        >>> tools[0].server
        'billing'
    """

    tools: list[Tool]
    version: str
