"""CPU time that each adapter adds to a request, with the frameworks' own test models and a folder of tools.

python benchmarks/adapters.py FOLDER
"""

import asyncio
import statistics
import sys
import time
from itertools import count, repeat

import agents
import pydantic_ai
from agents.testing import ScriptedModel, assistant_message
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.tools import StructuredTool
from pydantic_ai.models.test import TestModel

from toolbudget import load_tools
from toolbudget.adapters.langchain import ToolBudgetMiddleware
from toolbudget.adapters.openai_agents import route_tools
from toolbudget.adapters.pydantic_ai import ToolBudget
from toolbudget.catalog import Catalog

RUNS = 20


class Chat(GenericFakeChatModel):
    def bind_tools(self, tools, **_):
        return self


def langchain(tools, is_routed):
    own = [StructuredTool(name=name, description=one.description, args_schema=one.schema) for name, one in tools]
    agent = create_agent(Chat(messages=repeat("Done.")), own, middleware=[ToolBudgetMiddleware()] * is_routed)
    return lambda text: agent.ainvoke({"messages": [text]})


def pydantic(tools, is_routed):
    own = [pydantic_ai.Tool.from_schema(dict, name, one.description, one.schema) for name, one in tools]
    return pydantic_ai.Agent(TestModel(call_tools=[]), tools=own, capabilities=[ToolBudget()] * is_routed).run


def openai_agents(tools, is_routed):
    own = [agents.FunctionTool(name, one.description, one.schema, asyncio.sleep, False) for name, one in tools]
    agent = agents.Agent("a", model=ScriptedModel([[assistant_message("Done.")]] * (RUNS + 1)), tools=own)
    config = agents.RunConfig(tracing_disabled=True)
    config = route_tools(agent, run_config=config) if is_routed else config
    return lambda text: agents.Runner.run(agent, text, run_config=config)


async def cpu_ms(run, numbers):
    times = []
    for _ in range(RUNS + 1):
        start = time.process_time()
        await run(f"open a pull request for branch fix-{next(numbers)}")
        times.append((time.process_time() - start) * 1000)
    return statistics.median(times[1:])  # the first one builds the index


async def main(folder):
    catalog, numbers = Catalog(load_tools(folder)), count()
    tools = [(catalog.name_of(tool.id, "openai"), tool) for tool in catalog.tools]
    print(f"{len(tools)} tools; median CPU ms for a one-request run")
    for make in (langchain, pydantic, openai_agents):
        alone, routed = [await cpu_ms(make(tools, is_routed), numbers) for is_routed in (False, True)]
        print(f"{make.__name__:<14} alone {alone:7.1f}   routed {routed:7.1f}")


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
