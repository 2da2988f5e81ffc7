"""A scripted model behind each provider's rules. A request that breaks one raises `Refused`."""

import hashlib
import json
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from toolbudget import load_tools
from toolbudget.formats.write import write_entry
from toolbudget.providers.table import get_format
from toolbudget.tool import Tool

EXAMPLES = load_tools(Path(__file__).parents[2] / "schemas/examples")
_GAUGE = "Report the reading of turbine gauge {}. " + "Calibration drifts with vibration, humidity and altitude. " * 22
TOOLS = [*EXAMPLES, *(Tool(f"gauge_{at}", _GAUGE.format(at), server="plant") for at in range(100))]
"""Too large to be sent whole, and within the 128 tools that Chat Completions takes."""

# What the user says, the tool that the model then wants, and its arguments.
REFUND = "Refund payment pay_17 to the customer"
POST = "Post a message to the team chat channel"
MISLEADING = "Merge pull request 12"
WANTS = {
    REFUND: ("refund_payment", {"payment_id": "pay_17"}),
    POST: ("post_message", {"channel": "team", "text": "done"}),
    MISLEADING: ("get_forecast", {"city": "Oslo"}),
}
SEARCH = {"queries": ["weather forecast for a city"]}


def entries(format, tools=TOOLS):
    return [write_entry(tool, get_format(format)) for tool in tools]


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


def unmarked(value):
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control" and item is not None}
    return list(map(unmarked, value)) if isinstance(value, list) else value


def blocks_of(message):
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


@dataclass
class Provider:
    preamble: str = ""
    """Said before a search."""
    also_calls: str = ""
    """A tool that is called in the same reply as a search."""
    never_stops_searching: bool = False
    guesses: bool = False
    """It calls a tool that it was not given, with no arguments, in place of searching."""
    bodies: list = field(default_factory=list)
    prompts: list = field(default_factory=list)
    """Each request as the cache sees it."""
    refusals: list = field(default_factory=list)
    stored: dict = field(default_factory=dict)
    _ids: count = field(default_factory=count)

    def respond(self, format, body):
        body = json.loads(json.dumps(body))
        try:
            response = {"openai": self._chat, "openai-responses": self._responses, "anthropic": self._messages}[format](
                body
            )
        except Refused as refusal:
            self.refusals.append(str(refusal))
            raise
        self.bodies.append(body)
        return response

    def cache_breaks(self):
        pairs = zip(self.prompts, self.prompts[1:], strict=False)
        return sum(after[: len(before)] != before for before, after in pairs)

    def _decide(self, body, said, called, visible):
        """The reply's text, and its calls as (id, name, arguments)."""
        name, arguments = WANTS.get(said, (None, None))
        finder = next((one for one in ("find_more_tools", "find_tools", "tool_search") if one in visible), None)
        if (
            body.get("tool_choice") in ("none", {"type": "none"})
            or not name
            or called.count(name) > self._guessed(name)
        ):
            return "All done.", []
        if name in visible and not (self.never_stops_searching and finder):
            return "", [(f"call_{next(self._ids)}", name, arguments)]
        if self.guesses:
            return self.preamble, [(f"guess_{next(self._ids)}", name, {})]
        assert finder, f"{name} is out of reach"
        others = [(f"call_{next(self._ids)}", self.also_calls, {"number": 12})] * bool(self.also_calls)
        return self.preamble, [(f"call_{next(self._ids)}", finder, SEARCH), *others]

    def _guessed(self, name):
        return self.guesses and name == WANTS[MISLEADING][0]

    def _chat(self, body):
        names = [tool["function"]["name"] for tool in body.get("tools", ()) if "function" in tool]
        require(body.get("tools") != [] and len(names) <= 128, "tools must have 1 to 128 entries")
        require(len(set(names)) == len(names), "duplicate tool names")
        if isinstance(choice := body.get("tool_choice"), dict):
            require(choice["function"]["name"] in names, "tool_choice names no tool")
        said, called, waiting = "", [], set()
        for message in body["messages"]:
            if message["role"] == "tool":
                require(message["tool_call_id"] in waiting, "a tool message answers no call")
                waiting.remove(message["tool_call_id"])
                continue
            require(not waiting, "tool_calls must be followed by tool messages")
            require(message.get("tool_calls") != [], "tool_calls is empty")
            waiting = {call["id"] for call in message.get("tool_calls") or ()}
            called += (call["function"]["name"] for call in message.get("tool_calls") or ())
            if message["role"] == "user":
                said, called = blocks_of(message)[0]["text"], []
        require(not waiting, "tool_calls must be followed by tool messages")
        self.prompts.append([body.get("tools"), *map(_chat_words, body["messages"])])
        text, calls = self._decide(body, said, called, names)
        message = {"role": "assistant", "content": text or None}
        for id, name, arguments in calls:
            function = {"name": name, "arguments": json.dumps(arguments)}
            message.setdefault("tool_calls", []).append({"id": id, "type": "function", "function": function})
        return {
            "id": f"chatcmpl-{next(self._ids)}",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
        }

    def _responses(self, body):
        given = [{"role": "user", "content": body["input"]}] if isinstance(body["input"], str) else body["input"]
        previous = body.get("previous_response_id")
        require(not previous or previous in self.stored, "Previous response not found")
        known = {item["id"]: item for _, response in self.stored.values() for item in response["output"]}
        given = [known[item["id"]] if item.get("type") == "item_reference" else item for item in given]
        items = [*(self.stored[previous][0] if previous else ()), *given]
        listed = [tool.get("name", tool["type"]) for tool in body.get("tools", ())]
        added = [tool["name"] for item in items for tool in item.get("tools", ())]
        is_new = body["model"] >= "gpt-5.4"
        require(is_new or not (added or "tool_search" in listed), "tool_search is not supported with this model")
        require(len({*listed, *added}) == len(listed) + len(set(added)), "a tool is defined twice")
        if isinstance(choice := body.get("tool_choice"), dict):
            require(choice["name"] in listed, "Tool choice not found in 'tools' parameter")
        said, called, waiting = "", [], set()
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            if kind == "reasoning":
                is_led_to = following.get("id", "").partition("_")[2].startswith(item["id"].removeprefix("rs_") + "_")
                require(is_led_to, "Item of type 'reasoning' was provided without its required following item.")
                require(body.get("store", True) or item.get("encrypted_content"), "Item not found")
            elif kind in ("function_call", "tool_search_call"):
                waiting.add(item["call_id"])
                called.append(name := item.get("name"))
                require(item.get("namespace") == (name if name in added else None), "Missing namespace")
            elif kind.endswith("_output"):
                require(item["call_id"] in waiting, "No tool call found for function call output")
                waiting.remove(item["call_id"])
            elif item.get("role") == "user":
                said, called = blocks_of(item)[0]["text"], []
        require(not waiting, "No tool output found for function call")
        self.prompts.append([body.get("tools"), *map(_item_words, items)])
        text, calls = self._decide(body, said, called, listed + added)
        number = next(self._ids)
        output = [{"type": "reasoning", "id": f"rs_{number}", "summary": []}] * is_new
        if "reasoning.encrypted_content" in body.get("include", ()):
            output = [item | {"encrypted_content": "sealed"} for item in output]
        if text:
            content = [{"type": "output_text", "text": text, "annotations": []}]
            output.append({"type": "message", "id": f"msg_{number}_", "role": "assistant", "content": content})
        for id, name, arguments in calls:
            if name == "tool_search":
                call = {"type": "tool_search_call", "execution": "client", "arguments": arguments}
            else:
                call = {"type": "function_call", "name": name, "arguments": json.dumps(arguments)}
                call["status"] = "completed"
            output.append(
                call | {"id": f"fc_{number}_{id}", "call_id": id} | ({"namespace": name} if name in added else {})
            )
        response = {
            "id": f"resp_{number}",
            "object": "response",
            "created_at": 1,
            "status": "completed",
            "model": body["model"],
            "output": output,
            "tools": body.get("tools", []),
            "tool_choice": body.get("tool_choice", "auto"),
            "previous_response_id": previous,
            "usage": {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 50}, "output_tokens": 10},
        }
        self.stored[response["id"]] = [*items, *output], response
        return response

    def _messages(self, body):
        tools = {tool["name"]: tool for tool in body.get("tools", ())}
        listed = {name: tool for name, tool in tools.items() if not tool.get("defer_loading")}
        deferred = tools.keys() - listed.keys()
        require(len(tools) == len(body.get("tools", ())), "Tool names must be unique")
        require(listed or not tools, "At least one tool must have defer_loading=false")
        require(not deferred or "4-0" not in body["model"], "defer_loading is not supported")
        require(not any("cache_control" in tools[name] for name in deferred), "deferred tools take no cache_control")
        require(json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control")
        if (choice := body.get("tool_choice", {})).get("type") == "tool":
            require(choice["name"] in listed, "tool_choice names no loaded tool")
        binds, is_manual = "5-5" in body["model"], body.get("thinking", {}).get("type") == "enabled"
        prompt = [unmarked([list(listed.values()), bool(deferred)]), unmarked(body.get("system"))]
        visible, said, called, waiting, ids, opening = set(listed), "", [], set(), set(), None
        for message in body["messages"]:
            blocks = blocks_of(message)
            require(blocks, "messages must have content")
            answered = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
            require(answered == waiting, "each tool_use must have a tool_result in the next message")
            waiting = {block["id"] for block in blocks if block["type"] == "tool_use"}
            require(not waiting & ids, "tool_use ids must be unique")
            ids |= waiting
            opening = opening or (message["role"] == "assistant" and blocks[0]["type"])
            before = _signature(prompt)
            for block in blocks:
                if block["type"] == "thinking":
                    require(
                        not binds or block["signature"] == before, "The block is bound to a different conversation."
                    )
                    continue
                inner = block.get("content") if isinstance(block.get("content"), list) else []
                names = [one["tool_name"] for one in inner if one["type"] == "tool_reference"]
                require(len(names) in (0, len(inner)), "Tool definitions cannot be mixed with other content")
                require(tools.keys() >= set(names), "Tool reference not found in available tools")
                visible.update(names)
                prompt.append([message["role"], _essence(block), [tools[name] for name in names]])
                called += [block["name"]] if block["type"] == "tool_use" else []
                if message["role"] == "user" and block["type"] == "text":
                    said, called, opening = block["text"], [], None
        require(not waiting, "each tool_use must have a tool_result in the next message")
        require(not is_manual or opening in (None, "thinking"), "the assistant's turn must start with a thinking block")
        self.prompts.append(prompt)
        text, calls = self._decide(body, said, called, visible)
        content = [{"type": "thinking", "thinking": "Hm.", "signature": _signature(prompt)}] * (binds or is_manual)
        content += [{"type": "text", "text": text}] * bool(text)
        content += ({"type": "tool_use", "id": id, "name": name, "input": arguments} for id, name, arguments in calls)
        return {
            "id": f"msg_{next(self._ids)}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": 100, "output_tokens": 10},
        }


def _signature(prompt):
    return hashlib.sha256(json.dumps(prompt, sort_keys=True).encode()).hexdigest()


def _essence(block):
    return {key: unmarked(block[key]) for key in ("text", "id", "name", "input", "content") if key in block}


def _chat_words(message):
    calls = [(call["id"], call["function"]["name"]) for call in message.get("tool_calls") or ()]
    return message["role"], message.get("content") or "", calls


def _item_words(item):
    texts = [block["text"] for block in blocks_of(item)]
    return texts, *(item.get(key) for key in ("role", "call_id", "namespace", "tools", "output"))
