"""What agents' runs would cost under four ways of sending tools, by a model of each provider's cache and prices.

    python -m benchmarks.conversation [DATA]    # DATA holds catalogs/mcp and bench/; benchmarks/suites need none

The words, calls and results are the runs' own. Before a call of a tool that it was not given, a model that can search
does so with the words of the tool's name, and if that fails with the name itself. One that cannot search makes the call
all the same, so the price of failing is not in the money. Every request comes within the cache's lifetime. A run is
`cold` if nothing is cached at its start, and `warm` if another run has cached the tools and the system prompt.
All four ways send the same losslessly trimmed definitions, and `all` is priced even where a provider would refuse it.
A fifth way, which toolbudget does not offer, is priced for the models that cannot add tools in their messages.
"""

import argparse
import json
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

from benchmarks.provider_model import Provider, Setup
from benchmarks.steps import OWN, RECORDED, joined_runs, row
from toolbudget import Conversation, Router, Tool, load_tools
from toolbudget.conversation.costs import cost_model_for
from toolbudget.conversation.finder import finder_tool, servers_of
from toolbudget.conversation.planner import RequestContext
from toolbudget.conversation.policy import Plan, Policy
from toolbudget.formats.request import read_request
from toolbudget.formats.write import write_entry
from toolbudget.providers.parts import ModelCall
from toolbudget.providers.table import get_api
from toolbudget.ranking.words import split_name
from toolbudget.tokens.counter import counter_for

SETUPS = (
    Setup("claude-sonnet-4-5", "anthropic", 1024, appends=True),
    Setup("claude-opus-5-5", "anthropic", 512, appends=True),
    Setup("gpt-5.6", "openai-responses", 1024, appends=True),
    Setup("gpt-5", "openai", 1024),
    Setup("gpt-4.1", "openai", 1024),
    Setup("gemini-2.5-flash", "gemini", 2048),
)


class Way:
    can_search = is_native_search = False
    described = frozenset()
    """The names of the tools that the model knows only from the text of a message."""

    def __init__(self, all_tools, setup):
        self.all_tools, self.setup, self.api = all_tools, setup, get_api(setup.format)
        self.finder = finder_tool(servers_of(all_tools.scope.tools))

    def start_run(self):
        self.ids = []

    def start_turn(self, history):
        pass

    def send(self, body):
        return self.with_tools(body, self.ids)

    def with_tools(self, body, ids, first=()):
        entries = (self.all_tools.entry(id, self.setup.format) for id in ids)
        return body | {"tools": self.api.format.wrap([*first, *entries])}


class All(Way):
    name = "all"

    def start_run(self):
        self.ids = self.all_tools.ids


class TopFive(Way):
    name = "top five"

    def start_turn(self, history):
        self.ids = [match.id for match in self.all_tools.router().rank(messages=history, limit=5)]


class SearchOnly(Way):
    """What is found stays: appended where the provider can, and otherwise added to the list."""

    name, can_search = "search", True

    def send(self, body):
        self.is_native_search = self.setup.appends and self.setup.format == "openai-responses"
        finder = write_entry(self.finder, self.api.format)
        return self.with_tools(body, () if self.setup.appends else self.ids, [finder])

    def answer(self, call):
        new = [id for id in self.all_tools.find(call.arguments) if id not in self.ids]
        self.ids += new
        entries = [self.all_tools.entry(id, self.setup.format) for id in new]
        loaded = self.setup.appends and self.api.loading.search_result(call, entries)
        return loaded or self.api.write_result(
            call, ", ".join(self.all_tools.name(id, self.setup.format) for id in new)
        )


class Ours(Way):
    name = "ours"

    def __init__(self, all_tools, setup):
        super().__init__(all_tools, setup)
        self.conversation = Conversation(all_tools.router())

    def send(self, body):
        self.turn = turn = self.conversation.prepare(body, format=self.setup.format)
        self.can_search, self.finder = turn.mode != "whole", turn.plan.finder
        self.is_native_search = turn.is_search(ModelCall("", "", None, is_tool_search=True))
        return turn.body

    def answer(self, call):
        return self.turn.answer(call)


class Dispatcher(Way):
    """Our picks, written into the messages as text and called through one tool, so that the list never changes.

    The provider cannot hold such a call to its schema. Neither wrong calls nor the wrapper's few tokens are priced.
    """

    name = "dispatcher"
    tool = Tool(
        "call_tool",
        "Call a tool whose definition is in the conversation.",
        {"type": "object", "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}}},
    )

    def __init__(self, all_tools, setup):
        super().__init__(all_tools, setup)
        costs = cost_model_for(all_tools.router().settings.updated({"model": setup.model}), setup.format)
        self.costs = replace(costs, appends_found=True, appends_ahead=True)

    def send(self, body):
        format = self.setup.format
        request = read_request(body, format)
        self.plan = plan = Plan(self.all_tools, self.costs, RequestContext(format), request.history)
        self.can_search, self.finder = not plan.whole, plan.finder
        if plan.whole:
            return self.with_tools(body, plan.ids)
        self.described = {self.all_tools.name(id, format) for id in plan.ids}
        messages = list(request.messages)
        for id, at in reversed(plan.state.appended.items()):
            definition = json.dumps(self.all_tools.entry(id, format), separators=(",", ":"))
            messages.insert(at, self.setup.text("user", definition))
        fixed = [write_entry(tool, self.api.format) for tool in (plan.finder, self.tool)]
        return self.with_tools(request.with_messages(messages).body, (), fixed)

    def answer(self, call):
        return self.api.write_result(call, self.plan.answer(call.arguments))


PEERS = (All, TopFive, SearchOnly)


class Replay:
    """One way of sending tools to one model."""

    def __init__(self, way, system_tokens):
        self.way, self.setup, self.system = way, way.setup, "data " * system_tokens
        self.ids = {way.all_tools.name(id, way.setup.format): id for id in way.all_tools.ids}
        self.tool_tokens = cache(self._tool_tokens)
        self.provider, self.history = Provider(self.setup, self.tool_tokens), [self.setup.text("user", "hello")]
        way.start_run()
        way.start_turn(self.history)
        self.provider.bill(self.request(), [])
        self.shared = frozenset(self.provider.cached)

    def play(self, messages):
        way, setup, score, called = self.way, self.setup, Counter(runs=1), set()
        self.provider, self.history = Provider(setup, self.tool_tokens, self.shared), []
        way.start_run()
        results = {message.get("tool_call_id"): message["content"] or "" for message in messages}
        for message in messages:
            if message["role"] == "user":
                self.history.append(setup.text("user", message["content"]))
                way.start_turn(self.history)
            elif message["role"] == "assistant" and self.history:
                calls = list(map(self.read_call, message.get("tool_calls") or ()))
                new = {call.name for call in calls if call.name in self.ids} - called
                body = self.request()
                held = self.callable(body) & self.ids.keys()
                score.update(first_calls=len(new), ready=len(new & held), requests=1, held=len(held))
                called |= new
                body = self.search_for(calls, body, score)
                said = [setup.text("assistant", message["content"])] if message.get("content") else []
                answers = [way.api.write_result(call, results.get(call.id, "")) for call in calls]
                self.respond(body, said + (setup.calling(calls) if calls else []), answers)
        return score + Counter(cold=self.provider.usd, warm=self.provider.warm_usd)

    def search_for(self, calls, body, score):
        way = self.way
        for words in (split_name, str):
            missing = sorted({call.name for call in calls if call.name in self.ids} - self.callable(body))
            if not (missing and way.can_search):
                break
            queries = [words(name) for name in missing[:8]]
            call = ModelCall(f"find_{len(self.history)}", way.finder.name, {"queries": queries}, way.is_native_search)
            self.respond(body, self.setup.calling([call]), [way.answer(call)])
            score["searches"] += 1
            body = self.request()
        return body

    def callable(self, body):
        return self.provider.visible(body) | self.way.described

    def read_call(self, call):
        name, all_tools = call["function"]["name"], self.way.all_tools
        name = all_tools.name(id, self.setup.format) if (id := all_tools.id_of(name)) else name
        return ModelCall(call["id"], name, json.loads(call["function"]["arguments"] or "{}"))

    def request(self):
        return self.way.send(self.setup.body(self.system, self.history))

    def respond(self, body, reply, results):
        self.provider.bill(body, reply)
        self.history += (*reply, *self.way.api.result_messages(results))

    def _tool_tokens(self, name):
        counter = counter_for(self.setup.model, self.setup.format)
        if name in self.ids:
            return self.way.all_tools.tokens(self.ids[name], counter)
        return counter.tool(Dispatcher.tool if name == Dispatcher.tool.name else self.way.finder)


def registries(suites, data):
    """Each suite's tools, bare and enriched, alone and beside the real ones."""
    real = load_tools(data / "catalogs/mcp") if data else []
    for suite, state in product(suites, ("bare", "enriched")):
        tools, examples = load_tools(suite / "tools.jsonl"), suite / "enriched.jsonl" if state == "enriched" else None
        if not examples or examples.exists():
            names = {tool.name for tool in tools}  # a namesake would make the runs' calls ambiguous
            yield suite, state, "alone", Router(tools, examples=examples)
            if real:
                others = [tool for tool in real if tool.name not in names]
                yield suite, state, "beside", Router(tools + others, examples=examples)


def report(scores):
    costs = [f"{start}: ours over {' / '.join(way.name for way in PEERS)}" for start in ("cold", "warm")]
    costs.append("dispatcher over ours: cold / warm")
    row("suite", "tools", "", "model", "ready", "top five's", "held", "searches over search's", "cents a run", *costs)
    for key, by_way in scores.items():
        *others, ours, dispatcher = (by_way[way.name] for way in (*PEERS, Ours, Dispatcher))
        ready = (score["ready"] / score["first_calls"] for score in (ours, by_way[TopFive.name]))
        searches = ours["searches"] / by_way[SearchOnly.name]["searches"]
        costs = [" / ".join(f"{ours[start] / other[start]:.2f}" for other in others) for start in ("cold", "warm")]
        costs.append(" / ".join(f"{dispatcher[start] / ours[start]:.2f}" for start in ("cold", "warm") if dispatcher))
        row(*key, *ready, f"{ours['held'] / ours['requests']:.1f}", searches, 100 * ours["cold"] / ours["runs"], *costs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?")
    parser.add_argument("--runs", type=int, default=40, help="of each suite")
    parser.add_argument("--tasks", type=int, default=1, help="runs joined into one conversation")
    parser.add_argument("--system", type=int, default=1500, help="tokens of the system prompt")
    parser.add_argument("--models", nargs="+", choices=[setup.model for setup in SETUPS])
    options = parser.parse_args()
    suites = OWN + [options.data / "bench" / name for name in RECORDED if options.data]
    scores = defaultdict(lambda: defaultdict(Counter))
    for suite, state, company, router in registries(suites, options.data):
        runs, all_tools = joined_runs(suite, options.tasks, options.runs), Policy(router).all_tools
        for setup, way in product(SETUPS, (*PEERS, Ours, Dispatcher)):
            if (not options.models or setup.model in options.models) and not (way is Dispatcher and setup.appends):
                replay = Replay(way(all_tools, setup), options.system)
                for run in runs:
                    key = "own_*" if suite in OWN else suite.name, state, company, setup.model
                    scores[key][way.name] += replay.play(run.messages)
    report(scores)


if __name__ == "__main__":
    main()
