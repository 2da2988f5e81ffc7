"""Agent loops on the real SDKs, which know nothing of the proxy."""

import json
from functools import cache

import anthropic
import openai

from tests.conversation.providers import entries


@cache
def openai_client(url, key="sk-secret-1"):
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, timeout=60)


@cache
def anthropic_client(url, key="sk-secret-1"):
    return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, timeout=60)


class App:
    def __init__(self, url, model, stream=False, **settings):
        self.url, self.stream, self.history, self.responses = url, stream, [], []
        self.key, self.settings = "sk-secret-1", {"model": model, "tools": entries(self.format)} | settings

    def say(self, text):
        """The calls that the turn led to, as (name, arguments)."""
        self.history.append({"role": "user", "content": text})
        made = []
        while calls := self.ask():
            made += calls
        return made

    def everything_seen(self):
        return json.dumps([response.model_dump(warnings=False) for response in self.responses])


class ChatApp(App):
    format = "openai"

    def ask(self):
        completions = openai_client(self.url, self.key).chat.completions
        body = {"model": self.settings["model"], "messages": self.history, "extra_body": self.settings}
        if self.stream:
            with completions.stream(**body, stream_options={"include_usage": True}) as stream:
                response = stream.get_final_completion()
        else:
            response = completions.create(**body)
        self.responses.append(response)
        message = response.choices[0].message
        self.history.append(message.model_dump(exclude_none=True, warnings=False))
        calls = message.tool_calls or ()
        assert response.choices[0].finish_reason == ("tool_calls" if calls else "stop")
        self.history += ({"role": "tool", "tool_call_id": call.id, "content": "ok"} for call in calls)
        return [(call.function.name, json.loads(call.function.arguments)) for call in calls]


class ResponsesApp(App):
    format = "openai-responses"
    chains = False

    def ask(self):
        responses = openai_client(self.url, self.key).responses
        body = {"model": self.settings["model"], "input": self.history, "extra_body": self.settings}
        if self.chains and self.responses:
            body["previous_response_id"] = self.responses[-1].id
        if self.stream:
            with responses.stream(**body) as stream:
                numbers = [event.sequence_number for event in stream]
                assert numbers == list(range(len(numbers)))
                response = stream.get_final_response()
        else:
            response = responses.create(**body)
        self.responses.append(response)
        calls = [item for item in response.output if item.type == "function_call"]
        assert not any(call.namespace for call in calls)
        items = [item.model_dump(exclude_none=True, warnings=False) for item in response.output]
        self.history = [] if self.chains else self.history + items
        self.history += ({"type": "function_call_output", "call_id": call.call_id, "output": "ok"} for call in calls)
        return [(call.name, json.loads(call.arguments)) for call in calls]


class ChainingApp(ResponsesApp):
    chains = True


class MessagesApp(App):
    format = "anthropic"

    def ask(self):
        messages = anthropic_client(self.url, self.key).messages
        extra = {"cache_control": {"type": "ephemeral"}} | self.settings
        body = {"model": self.settings["model"], "max_tokens": 2000, "messages": self.history, "extra_body": extra}
        if self.stream:
            with messages.stream(**body) as stream:
                response = stream.get_final_message()
        else:
            response = messages.create(**body)
        self.responses.append(response)
        self.history.append({"role": "assistant", "content": response.content})
        calls = [block for block in response.content if block.type == "tool_use"]
        assert response.stop_reason == ("tool_use" if calls else "end_turn")
        if calls:
            results = [{"type": "tool_result", "tool_use_id": call.id, "content": "ok"} for call in calls]
            self.history.append({"role": "user", "content": results})
        return [(call.name, call.input) for call in calls]
