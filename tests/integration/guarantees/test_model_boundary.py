"""Every chat model request is protected and counted, and no placeholder stands in for data."""

import asyncio
import re
import threading
from contextlib import suppress

import pytest
from langchain.agents.middleware import HumanInTheLoopMiddleware, SummarizationMiddleware
from langchain_core.callbacks import AsyncCallbackHandler
from langchain_core.messages import HumanMessage
from langchain_core.prompt_values import StringPromptValue
from langchain_core.tools import tool
from langgraph.types import Command

from rillet import Agent, Gate, Privacy
from rillet.graph.instrumentation import current_boundaries
from rillet.testing import Reply
from tests.integration.guarantees.scenarios import (
    build_answer,
    build_reply,
    create_model,
    create_stock_agent,
    dump_requests,
    get_approval,
    get_results,
    get_tool_messages,
)
from tests.support.api_client import get_text
from tests.support.graphs import build_chain
from tests.support.helpers import filter_events

EMAIL, CARD = "kai@example.org", "4242424242424242"
PRIVACY = Privacy(email="tokenize", phone="tokenize", credit_card="mask")


def find_placeholder(request):
    return re.findall(r"<[A-Z]+_[0-9a-f]{6}>", request["messages"][-1]["content"])[0]


@pytest.mark.filterwarnings("ignore::langchain_core._api.LangChainBetaWarning")
def test_every_entry_point_is_protected(serve, scripted_model):
    model, text = create_model(scripted_model), f"Write to {EMAIL}"
    messages, prompt = [HumanMessage(text)], StringPromptValue(text=text)

    def call_synchronously(state):
        model.invoke(text)
        model.batch([text])
        model.generate([messages])
        model.generate_prompt([prompt])
        list(model.batch_as_completed([text]))
        list(model.stream(input=text))
        list(model.transform(iter([text])))
        assert model.stream_events(text, version="v3").output
        model.bind_tools([]).with_retry().invoke(text)
        (thread := threading.Thread(target=model.invoke, args=[text])).start()
        thread.join()

    async def call_asynchronously(state):
        await model.ainvoke(text)
        await model.abatch([text])
        await model.agenerate(messages=[messages])
        await model.agenerate_prompt([prompt])
        for stream in (model.astream(text), model.astream_events(text, version="v2")):
            assert [item async for item in stream]
        await (await model.astream_events(text, version="v3"))
        return build_answer("Done.")

    scripted_model.respond = lambda request: "Sent."
    graph = build_chain(call_synchronously, call_asynchronously)
    events = serve(Agent(graph=graph, privacy=PRIVACY)).chat("go")
    assert get_text(events) == "Done."
    assert len([find_placeholder(request) for request in scripted_model.requests]) == 17
    assert EMAIL not in dump_requests(scripted_model)
    assert messages[0].content == text


@pytest.mark.parametrize("is_declared", [False, True])
def test_tool_results_are_protected_in_requests_and_the_table(
    serve, scripted_model, dynamodb, table, is_declared
):
    @tool
    def look_up(label: str):
        """Look up."""
        message = {"role": "tool", "content": f"Owner: {EMAIL}", "tool_call_id": "call_0"}
        return {
            "command": Command(update={"messages": [message]}),
            "text": f"card {CARD}",
            "file": [{"type": "file", "file_id": "file-1", "filename": f"{EMAIL} notes"}],
        }[label]

    scripted_model.script(build_reply("command", "text", "file", tool="look_up"), "Done.")
    graph = create_stock_agent(scripted_model, look_up)
    options = {"tools": [look_up]} if is_declared else {"graph": graph}
    events = serve(Agent(privacy=PRIVACY, **options)).chat("go")
    assert {(True, f"Owner: {EMAIL}"), (True, "card ••••4242")} < set(get_results(events))
    assert "card ••••4242" in get_tool_messages(scripted_model)
    for value in (EMAIL, CARD):
        assert value not in dump_requests(scripted_model) + repr(dynamodb.scan(TableName=table))


def test_privacy_added_to_a_deployed_thread_protects_earlier_turns(serve, scripted_model, record):
    graph = create_stock_agent(scripted_model, record)
    scripted_model.script(build_reply(EMAIL), f"Noted {EMAIL}.")
    serve(Agent(graph=graph)).chat(f"I am {EMAIL}, card {CARD}")
    scripted_model.reset()
    scripted_model.script("Done.")
    assert get_text(serve(Agent(graph=graph, privacy=PRIVACY)).chat("again")) == "Done."
    assert not re.search(f"{EMAIL}|{CARD}", dump_requests(scripted_model))


def test_value_that_the_vault_learns_is_protected_in_earlier_messages(serve, scripted_model):
    scripted_model.respond = lambda request: "Noted."
    client = serve(Agent(graph=create_stock_agent(scripted_model), privacy=PRIVACY))
    client.chat("See 5550143")
    client.chat("My phone is 5550143")
    assert "5550143" not in str(scripted_model.requests[-1])


def test_call_with_a_withheld_placeholder_is_not_run(
    serve, scripted_model, record, effects, caplog
):
    def respond(request):
        is_first = request["messages"][-1]["role"] == "user"
        return build_reply(find_placeholder(request)) if is_first else "Done."

    scripted_model.respond, graph = respond, create_stock_agent(scripted_model, record)
    events = serve(Agent(graph=graph, approvals={"record": Gate()}, privacy=PRIVACY)).chat(EMAIL)
    assert (get_text(events), effects) == ("Done.", [])
    assert "may not receive protected data (email)" in get_tool_messages(scripted_model)[0]
    assert "Privacy(reveal_to={'record': ['email']})" in caplog.text

    privacy = Privacy(email="tokenize", reveal_to={"record": ["email"]})
    serve(Agent(graph=graph, privacy=privacy)).chat(EMAIL)
    assert effects == [EMAIL]


@pytest.mark.parametrize("source", ["declared", "gated", "reviewed"])
def test_tokenized_integer_is_logged_approved_and_run_as_an_integer(
    serve, scripted_model, effects, source
):
    @tool
    def refund(order: int, related: list[int] | None, note: str) -> str:
        """Refund."""
        effects.append({"order": order, "related": related, "note": note})
        return "Refunded."

    def respond(request):
        value = find_placeholder(request)
        scripted_model.script("Done.")
        return Reply(calls=[("refund", {"order": value, "related": [value], "note": value})])

    middleware = [HumanInTheLoopMiddleware({"refund": True})] * (source == "reviewed")
    graph = create_stock_agent(scripted_model, refund, middleware=middleware)
    options = {"tools": [refund]} if source == "declared" else {"graph": graph}
    scripted_model.respond = respond
    client = serve(Agent(approvals={"refund": Gate()}, privacy=PRIVACY, **options))
    approval = get_approval(client.chat("Please refund 2025550143"))
    assert get_text(client.decide(approval["id"])) == "Done."
    expected = {"order": 2025550143, "related": [2025550143], "note": "2025550143"}
    assert [approval["args"]] == effects == [expected]
    assert client.get("/api/audit")["entries"][0]["args"] == expected
    assert "2025550143" not in dump_requests(scripted_model)


def test_run_stops_within_one_request_of_the_token_limit(serve, scripted_model, record):
    scripted_model.respond = lambda request: build_reply("word " * 50)
    graph = create_stock_agent(scripted_model, record)
    client = serve(Agent(graph=graph), RILLET_TOKENS_PER_DAY="500")
    events = client.chat("go")
    last_request_tokens = len(str(scripted_model.requests[-1]["messages"])) // 4 + 100
    assert filter_events(events, "error")[0]["code"] == "token_limit"
    assert 500 <= events[-1]["usage"]["total_tokens"] < 500 + last_request_tokens
    assert client.start_chat("more").status == 429


def test_tool_round_limit_holds_when_messages_are_summarized(
    serve, scripted_model, record, effects
):
    scripted_model.respond = lambda request: build_reply("a") if request.get("tools") else "Summary"
    summarizer = SummarizationMiddleware(
        create_model(scripted_model), trigger=("messages", 4), keep=("messages", 2)
    )
    events = serve(Agent(tools=[record], middleware=[summarizer], max_tool_rounds=4)).chat("go")
    assert (len(effects), filter_events(events, "error")[0]["code"]) == (4, "tool_round_limit")


@pytest.mark.parametrize("method", ["ainvoke", "astream"])
@pytest.mark.parametrize("phase", ["callback", "response"])
def test_cancelled_model_call_is_ended_and_counted(serve, scripted_model, method, phase):
    class BlockingHandler(AsyncCallbackHandler):
        async def on_chat_model_start(self, *args, **kwargs):
            if phase == "callback":
                reply.holding.set()
                await asyncio.sleep(2)

    async def call_model(state):
        model = create_model(scripted_model, callbacks=[BlockingHandler()], streaming=True)
        call = model.ainvoke("go") if method == "ainvoke" else anext(model.astream("go"))
        task = asyncio.ensure_future(call)
        await asyncio.to_thread(reply.holding.wait, 60)
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        return build_answer(len(current_boundaries.get().control.model_calls))

    scripted_model.script(reply := Reply("Never sent.", hold_after=0))
    events = serve(Agent(graph=build_chain(call_model))).chat("go")
    assert get_text(events) == "0"
    assert events[-1]["usage"]["input_tokens"] > 0
