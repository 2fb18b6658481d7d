"""The behaviour of LangChain and LangGraph on which the two boundaries depend."""

import asyncio
import inspect
import math
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, InjectedToolCallId, tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphDrained
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState, create_react_agent
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel

from rillet.graph import compat
from rillet.graph.suspension import RunningToolCall, SuspensionControl, current_tool_call
from rillet.graph.tools.compat import (
    TASK_COUNTERS,
    get_stored_task,
    mark_unstored_subgraphs,
    patch_sync_durability,
    wrap_task_counters,
)
from tests.support.graphs import build_chain

CONFIG = {"configurable": {"thread_id": "t"}}
INPUT = {"messages": []}

# Each of these only builds an object, describes one, or calls a wrapped or a listed method.
RUNNABLE_METHODS = """
    abatch abatch_as_completed ainvoke as_tool assign astream_log atransform batch
    batch_as_completed bind config_schema configurable_alternatives configurable_fields
    get_config_jsonschema get_graph get_input_jsonschema get_input_schema get_lc_namespace get_name
    get_output_jsonschema get_output_schema get_prompts invoke is_lc_serializable lc_id map pick
    pipe to_json to_json_not_implemented transform with_alisteners with_config with_fallbacks
    with_listeners with_retry with_types stream astream stream_events astream_events
"""
MODEL_METHODS = """
    agenerate agenerate_prompt asdict bind_tools generate generate_prompt get_num_tokens
    get_num_tokens_from_messages get_token_ids set_verbose with_structured_output
"""


@pytest.mark.parametrize(
    ("owner", "reviewed"), [(BaseChatModel, MODEL_METHODS), (BaseTool, "run arun")]
)
def test_no_public_method_is_unreviewed(owner, reviewed):
    """A new method may reach a provider or a tool without `install_instrumentation`'s wrappers."""
    members = inspect.getmembers_static(owner, inspect.isroutine)
    names = {name for name, _ in members if not name.startswith("_")} - set(dir(BaseModel))
    assert names - {*RUNNABLE_METHODS.split(), *reviewed.split()} == set()
    assert "__call__" not in dir(owner)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("stream", [False, True])
def test_caller_receives_the_message_that_on_llm_end_mutated(is_async, stream):
    class MutatingHandler(BaseCallbackHandler):
        run_inline = True

        def on_llm_end(self, response, **kwargs):
            response.generations[0][0].message.content = "filtered"

    model = GenericFakeChatModel(messages=iter(["raw text"]), callbacks=[MutatingHandler()])
    if is_async:
        assert asyncio.run(model.ainvoke("go", stream=stream)).content == "filtered"
    else:
        assert model.invoke("go", stream=stream).content == "filtered"


def test_injected_keys_are_those_hidden_from_the_model():
    @tool
    def probe(
        query: str,
        runtime: ToolRuntime,
        state: Annotated[dict, InjectedState],
        call_id: Annotated[str, InjectedToolCallId],
    ) -> None:
        """Probe."""

    assert compat.get_injected_keys(probe) == {"runtime", "state", "call_id"}


def test_create_agent_graph_is_recognized_and_has_the_model_node():
    graph = create_agent(GenericFakeChatModel(messages=iter([])))
    assert compat.is_create_agent_graph(graph)
    assert compat.AGENT_MODEL_NODE in graph.nodes
    assert not compat.is_create_agent_graph(build_chain(("node", lambda state: None)).compile())


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_react_agent_has_a_listed_model_node():
    graph = create_react_agent(GenericFakeChatModel(messages=iter([])), [])
    assert len(graph.nodes.keys() & compat.AGENT_MODEL_NODES) == 1


def test_model_call_carries_the_name_of_its_agent():
    class Handler(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            names.append(compat.get_agent_name(kwargs))

    names, model = [], GenericFakeChatModel(messages=iter("a"), callbacks=[Handler()])
    create_agent(model, name="billing").invoke({"messages": ["go"]})
    assert names == ["billing"]


def test_server_runtime_exposes_user_store_and_context():
    runtime = compat.create_server_runtime("ana", store := InMemoryStore(), {"key": 1})
    assert (runtime.user, runtime.store) == ("ana", store)
    assert runtime.execution_runtime.context == {"key": 1}


def test_structured_output_call_is_marked():
    class Model(GenericFakeChatModel):
        def bind_tools(self, tools, **kwargs):
            return self.bind(**kwargs)

    class Answer(BaseModel):
        text: str

    class Handler(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **kwargs):
            marks.append(compat.is_structured_output_call(kwargs))

    marks, model = [], Model(messages=iter("ab"), callbacks=[Handler()])
    model.invoke("go")
    model.with_structured_output(Answer).invoke("go")
    assert marks == [False, True]


def test_input_keys_are_those_of_the_input_schema():
    class Input(TypedDict):
        topic: str

    graph = build_chain(("node", lambda state: None), input_schema=Input)
    assert compat.get_input_keys(graph.compile()) == {"topic"}


@pytest.mark.parametrize("checkpointer", [None, False])
def test_namespace_lists_the_tasks_and_unstored_subgraph_is_marked(checkpointer):
    configs = []
    mark_unstored_subgraphs(lambda: not configs)
    inner = build_chain(("inner", lambda state: configs.append(ensure_config())))
    graph = build_chain(("outer", inner.compile(checkpointer=checkpointer)))
    graph.compile(InMemorySaver()).invoke(INPUT, CONFIG)
    tasks = compat.split_namespace(namespace := configs[0]["configurable"]["checkpoint_ns"])
    assert [*map(compat.get_node_name, tasks)] == ["outer", "inner"]
    assert compat.join_namespace(tasks) == namespace
    assert get_stored_task(configs[0]) == (None if checkpointer is None else tasks[0])


def test_patch_lets_a_subgraph_without_checkpoints_inherit_sync_durability():
    patch_sync_durability()
    inner = build_chain(("inner", lambda state: None)).compile(checkpointer=False)
    graph = build_chain(("outer", inner)).compile(InMemorySaver())
    assert graph.invoke(INPUT, CONFIG, durability="sync") == INPUT
    assert asyncio.run(graph.ainvoke(INPUT, CONFIG, durability="sync")) == INPUT


def test_node_execution_changes_on_a_retry_and_on_a_resume():
    def run_node(state):
        executions.append(compat.get_node_execution(ensure_config()))
        if len(executions) == 1:
            raise ConnectionError
        interrupt("pause")

    executions, policy = [], RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(MessagesState).add_node(run_node, retry_policy=policy)
    graph = builder.add_edge(START, "run_node").compile(InMemorySaver())
    graph.invoke(INPUT, CONFIG)
    graph.invoke(Command(resume=1), CONFIG)
    assert len({(id(scratchpad), attempt) for scratchpad, attempt in executions}) == 3


def test_scheduled_nodes_include_edges_and_sends():
    builder = build_chain(("edge", interrupt)).add_node("sent", interrupt)
    builder.add_conditional_edges(START, lambda state: [Send("sent", state)])
    builder.compile(saver := InMemorySaver()).invoke(INPUT, CONFIG)
    assert compat.get_scheduled_nodes(saver.get_tuple(CONFIG).checkpoint) == {"edge", "sent"}


def test_task_counters_number_tasks_subgraphs_and_interrupts():
    def run_node(state):
        scratchpad, _ = compat.get_node_execution(ensure_config())
        assert {name for name in dir(scratchpad) if "counter" in name} == set(TASK_COUNTERS)
        wrap_task_counters(scratchpad, lambda name, counter: names.append(name) or counter())
        task(lambda: None)().result()
        build_chain(("inner", lambda state: None)).compile().invoke(state)
        interrupt("pause")

    names = []
    build_chain(run_node).compile(InMemorySaver()).invoke(INPUT, CONFIG)
    assert names == ["call_counter", "subgraph_counter", "interrupt_counter"]


def test_only_the_top_graph_drains_and_a_subgraph_holds_new_calls():
    def call_subgraph(state):
        control._drain_at = 0
        outer_call = RunningToolCall(None, "", marked_ids.append, "outer")
        with current_tool_call.set(RunningToolCall(outer_call, "", marked_ids.append, "inner")):
            results.append(subgraph.invoke(state))

    results, marked_ids, control = [], [], SuspensionControl(math.inf)
    subgraph = build_chain(("a", lambda state: None), ("b", lambda state: None)).compile()
    graph = build_chain(call_subgraph, ("next", results.append)).compile(InMemorySaver())
    with pytest.raises(GraphDrained):
        graph.invoke(INPUT, CONFIG, control=control)
    assert (results, marked_ids) == ([INPUT], ["inner", "outer"])

    asyncio.run(asyncio.wait_for(control.wait_until_suspended(), 60))
    control.close()
    with pytest.raises(asyncio.CancelledError):
        control.admit_call_blocking()
