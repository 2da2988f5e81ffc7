"""A whole response as the events in which each provider streams it."""

import json


def halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def chat_events(response, body):
    choice = response["choices"][0]
    head = {key: response[key] for key in ("id", "created", "model")} | {"object": "chat.completion.chunk"}
    deltas = [{"role": "assistant", "content": ""}]
    deltas += ({"content": half} for half in halves(choice["message"]["content"] or "") if half)
    for at, call in enumerate(choice["message"].get("tool_calls", ())):
        deltas.append({"tool_calls": [call | {"index": at, "function": call["function"] | {"arguments": ""}}]})
        for half in halves(call["function"]["arguments"]):
            deltas.append({"tool_calls": [{"index": at, "function": {"arguments": half}}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if body.get("stream_options", {}).get("include_usage"):
        yield head | {"choices": [], "usage": response["usage"]}
    yield "[DONE]"


def responses_events(response, body):
    opening = response | {"status": "in_progress", "output": [], "usage": None}
    events = [{"type": f"response.{kind}", "response": opening} for kind in ("created", "in_progress")]
    for at, item in enumerate(response["output"]):
        place = {"output_index": at, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        events.append({"type": "response.output_item.added", "output_index": at, "item": item | empty})
        if item["type"] == "message":
            part, place = item["content"][0], place | {"content_index": 0, "logprobs": []}
            events.append({"type": "response.content_part.added", "part": part | {"text": ""}} | place)
            events += ({"type": "response.output_text.delta", "delta": half} | place for half in halves(part["text"]))
        elif item["type"] == "function_call":
            kind = "response.function_call_arguments.delta"
            events += ({"type": kind, "delta": half} | place for half in halves(item["arguments"]))
        events.append({"type": "response.output_item.done", "output_index": at, "item": item})
    events.append({"type": "response.completed", "response": response})
    return [event | {"sequence_number": at} for at, event in enumerate(events)]


def messages_events(response, body):
    usage = response["usage"] | {"output_tokens": 1}
    yield {"type": "message_start", "message": response | {"content": [], "stop_reason": None, "usage": usage}}
    yield {"type": "ping"}
    for at, block in enumerate(response["content"]):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in halves(json.dumps(block["input"]))]
        else:
            empty = {key: "" for key in block if key != "type"}
            deltas = [{"type": f"{key}_delta", key: block[key]} for key in empty]
        yield {"type": "content_block_start", "index": at, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": at, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": at}
    delta = {"stop_reason": response["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": response["usage"]["output_tokens"]}}
    yield {"type": "message_stop"}


def stream(format, response, body):
    events = {"openai": chat_events, "openai-responses": responses_events, "anthropic": messages_events}[format]
    for event in events(response, body):
        name = f"event: {event['type']}\n" if "type" in event else ""
        yield f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
