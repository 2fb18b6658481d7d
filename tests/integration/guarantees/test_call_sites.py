"""A LangChain tool is logged, gated and run once, wherever a graph calls it."""

import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

from rillet import Agent, Gate
from tests.integration.guarantees.scenarios import (
    approve_all,
    build_answer,
    build_reply,
    build_tool_call,
    create_stock_agent,
    get_approval,
    get_results,
    get_tool_messages,
)
from tests.support.api_client import get_event_types, get_text
from tests.support.graphs import build_chain
from tests.support.helpers import filter_events, wait_until

GATES = {"record": Gate()}


def build_call_sites(call_tool, acall_tool, record):
    def invoke(state):
        return build_answer(call_tool())

    async def ainvoke(state):
        return build_answer(await acall_tool())

    async def invoke_in_coroutine(state):
        return build_answer(call_tool())

    def batch(state):
        return build_answer(record.batch([{"label": "a"}])[0])

    async def tool_node(state):
        message = AIMessage("", tool_calls=[build_tool_call("a")])
        output = await ToolNode([record]).ainvoke({"messages": [message]})
        return build_answer(output["messages"][0].content.rpartition("Result: ")[2])

    def thread_pool(state):
        with ThreadPoolExecutor() as pool:
            return build_answer(pool.submit(call_tool).result())

    def subgraph_without_checkpoints(state):
        return build_chain(invoke).compile(checkpointer=False).invoke(state)

    return locals()


@pytest.mark.parametrize(
    "name",
    [
        *["invoke", "ainvoke", "invoke_in_coroutine", "batch", "tool_node", "thread_pool"],
        "subgraph_without_checkpoints",
    ],
)
def test_gated_call_runs_once_with_edited_arguments(serve, record, effects, name):
    args = {"label": "a"}
    node = build_call_sites(lambda: record.invoke(args), lambda: record.ainvoke(args), record)[name]
    client = serve(Agent(graph=build_chain(node), approvals=GATES))
    approval = get_approval(events := client.chat("go"))
    assert (get_event_types(events), effects) == (["start", "tool_call", "approval", "done"], [])

    events = client.decide(approval["id"], "edit", args={"label": "b"})
    assert get_event_types(events) == ["start", "decision", "tool_result", "message", "done"]
    assert (effects, get_text(events)) == (["b"], "recorded b")


def test_stock_agent_runs_parallel_calls_once_and_skips_rejected_call(
    serve, scripted_model, record, effects
):
    graph = create_stock_agent(scripted_model, record)
    gate = Gate(when=lambda args: args["label"] == "gated")
    client = serve(Agent(graph=graph, approvals={"record": gate}))
    scripted_model.script(build_reply("free", "gated"), "Done.")
    approval = get_approval(client.chat("go"))
    assert get_text(client.decide(approval["id"], "reject")) == "Done."
    assert effects == ["free"]
    assert [text[:13] for text in get_tool_messages(scripted_model)] == [
        "recorded free",
        "Not run: the ",
    ]


def test_batch_results_follow_their_arguments_across_pauses(serve, record, effects):
    def call_tools(state):
        return build_answer(record.batch([{"label": label} for label in "abc"]))

    gate = Gate(when=lambda args: args["label"] != "b")
    client = serve(Agent(graph=build_chain(call_tools), approvals={"record": gate}))
    events = approve_all(client, client.chat("go"))
    assert sorted(effects) == ["a", "b", "c"]
    assert get_text(events) == str(["recorded a", "recorded b", "recorded c"])


def test_raw_thread_is_guarded(serve, record, effects):
    def call_tools(state):
        thread = threading.Thread(target=record.invoke, args=[{"label": "a"}])
        thread.start()
        thread.join()
        return build_answer(interrupt("Continue?"))

    client = serve(Agent(graph=build_chain(call_tools)))
    events = client.chat("go")
    assert get_results(events) == [(True, "recorded a")]
    client.decide(filter_events(events, "interrupt")[0]["id"], "answer", value="yes")
    assert effects == ["a"]


def test_call_in_a_subgraph_with_its_own_thread_id_is_replayed(serve, record, effects):
    subgraph = build_chain(("inner", lambda state: build_answer(record.invoke("a"))))

    def call_subgraph(state):
        config = {"configurable": {"thread_id": uuid.uuid4().hex}}
        subgraph.compile(InMemorySaver()).invoke(state, config)
        return build_answer(record.invoke("b") + interrupt("Continue?"))

    client = serve(Agent(graph=build_chain(call_subgraph)))
    [pending] = filter_events(client.chat("go"), "interrupt")
    assert client.decide(pending["id"], "answer", value="")[-1]["reason"] == "completed"
    assert effects == ["a", "b"]


def test_thread_pool_worker_does_not_keep_the_context_of_a_run(serve, record, effects):
    with ThreadPoolExecutor(1) as pool:

        def call_tool(state):
            return build_answer(pool.submit(record.invoke, {"label": "inside"}).result())

        serve(Agent(graph=build_chain(call_tool))).chat("go")
        assert pool.submit(record.invoke, {"label": "outside"}).result() == "recorded outside"


def test_heartbeats_continue_while_a_coroutine_node_blocks(serve):
    released = threading.Event()

    @tool
    def block() -> str:
        """Block."""
        return str(released.wait(60))

    async def call_tool(state):
        return build_answer(block.invoke({}))

    client = serve(Agent(graph=build_chain(call_tool)), RILLET_HEARTBEAT_SECONDS="0.05")
    stream = client.start_chat("go")
    stream.wait_for_event("tool_call")
    line_count = len(stream.lines)
    wait_until(lambda: sum(line.startswith(b":") for _, line in stream.lines[line_count:]) > 2)
    released.set()
    assert get_text(client.read_run(stream)) == "True"


def test_declared_coroutine_tool_can_be_invoked_synchronously_in_a_coroutine_node(serve):
    async def fetch() -> str:
        """Fetch."""
        return "fetched"

    def build_graph(kit):
        async def call_tool(state):
            return build_answer(kit.tools[0].invoke({}))

        return build_chain(call_tool)

    assert get_text(serve(Agent(tools=[fetch], graph=build_graph)).chat("go")) == "fetched"


def test_swallowed_approval_does_not_run_the_tool(serve, record, effects):
    def call_tool(state):
        try:
            return build_answer(record.invoke({"label": "a"}))
        except Exception:
            return build_answer("fallback")

    events = serve(Agent(graph=build_chain(call_tool), approvals=GATES)).chat("go")
    assert (effects, get_results(events)) == ([], [(False, "Not run: the run ended.")])


def test_gate_that_names_no_tool_of_the_graph_is_logged(serve, scripted_model, record, caplog):
    scripted_model.script("Done.")
    graph = create_stock_agent(scripted_model, record)
    serve(Agent(graph=graph, approvals={"recrod": Gate()})).chat("go")
    assert "recrod, which is not among ['record']" in caplog.text
