"""Split a conversation into turns, which are kept or left out whole."""

from collections.abc import Sequence
from dataclasses import dataclass

from toolbudget.formats.messages import Message


@dataclass(frozen=True)
class Turn:
    """A user's messages and all that answered them. System messages belong to no turn."""

    places: tuple[int, ...]
    messages: tuple[Message, ...]


def split_turns(messages: Sequence[Message]) -> list[Turn]:
    """No turn ends between a tool call and its result."""
    answered_at = {
        part.call_id: at for at, message in enumerate(messages) for part in message.parts if part.kind == "result"
    }
    groups: list[list[int]] = []
    waiting: dict[str, int] = {}
    follows_user = False
    for at, message in enumerate(messages):
        if message.role == "system":
            continue
        results = [part.call_id for part in message.parts if part.kind == "result"]
        is_user = message.role == "user" and not results
        if not groups or (is_user and not follows_user and not waiting):
            groups.append([])
        groups[-1].append(at)
        follows_user = is_user
        for call_id in results:
            waiting.pop(call_id, None)
        # A call that is never answered holds nothing open.
        calls = (part.call_id for part in message.parts if part.kind == "call")
        waiting |= {call_id: at for call_id in calls if answered_at.get(call_id, at) > at}
    return [Turn(tuple(group), tuple(messages[at] for at in group)) for group in groups]
