import asyncio

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel

from rillet.checkpoint import DynamoDBSaver
from rillet.errors import RilletError
from rillet.llm.finish_reasons import get_finish_error
from rillet.testing import Reply
from tests.support.model_streams import (
    TOOLS,
    RecordingListener,
    build_chunk,
    build_error_body,
    build_text_chunks,
    create_chat_model,
    get_calls,
)


def clock():
    """The time."""
    return "noon"


def test_sdk_clients_are_not_built(scripted_model):
    model = create_chat_model(scripted_model, api_key="one")
    assert (model.root_client, model.root_async_client) == (None, None)


@pytest.mark.parametrize("name", ["gpt-5-pro", "main", "codex-mini"])
def test_chat_request_has_inherited_options(scripted_model, name):
    options = {"extra_body": {"top_k": 3}, "default_headers": {"x-team": "a"}, "seed": 7}
    model = create_chat_model(
        scripted_model, model=name, use_responses_api=False, **options
    ).bind_tools(TOOLS, tool_choice="pay")
    model.invoke([("system", "Be brief"), ("user", "Hi")], stop=["."])
    assert scripted_model.requests == [
        {
            "model": name,
            "messages": [
                {"role": "system", "content": "Be brief"},
                {"role": "user", "content": "Hi"},
            ],
            "stream": True,
            "stream_options": {"include_usage": True},
            "tools": TOOLS,
            "tool_choice": {"type": "function", "function": {"name": "pay"}},
            "stop": ["."],
            "seed": 7,
            "top_k": 3,
        }
    ]
    assert scripted_model.headers[0]["x-team"] == "a"


def test_listener_receives_tokens_without_chunks(scripted_model):
    class Chunks(BaseCallbackHandler):
        count = 0

        def on_llm_new_token(self, token, **details):
            self.count += 1

    scripted_model.script(Reply("It is four.", reasoning="Two and two."))
    listener, chunks = RecordingListener(), Chunks()
    model = create_chat_model(scripted_model, streaming=True)
    message = asyncio.run(model.ainvoke("Hi", {"callbacks": [listener, chunks]}))
    assert (listener.text, listener.reasoning, chunks.count) == ("It is four.", "Two and two.", 0)
    assert message.id
    assert [usage.model_dump() for usage in listener.usages] == [message.usage_metadata]


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_is_separate_from_text(scripted_model, field):
    scripted_model.script(Reply(chunks=[build_chunk(**{field: "Hm"}), *build_text_chunks("Yes")]))
    message = create_chat_model(scripted_model).invoke("Hi")
    assert (message.text, message.additional_kwargs) == ("Yes", {"reasoning_content": "Hm"})


@pytest.mark.parametrize(
    ("usage", "total"),
    [
        ({"prompt_tokens": 70, "completion_tokens": 3}, 73),
        ({"prompt_tokens": "many", "completion_tokens": -1, "total_tokens": 10**30}, 109),
        (None, 109),
    ],
)
def test_usage_is_reported_or_estimated(scripted_model, usage, total):
    scripted_model.script(
        Reply(chunks=[*build_text_chunks("北京你好"), {"choices": [], "usage": usage}])
    )
    message = create_chat_model(scripted_model).invoke("word" * 100)
    assert message.usage_metadata["total_tokens"] == total


@pytest.mark.parametrize(
    ("finish", "code"), [("length", "output_limit"), ("content_filter", "content_filter")]
)
def test_stopped_answer_keeps_text_with_finish_error(scripted_model, finish, code):
    scripted_model.script(
        Reply(chunks=[*build_text_chunks("So far", finish=finish), build_chunk("stop")])
    )
    message = create_chat_model(scripted_model).invoke("Hi")
    assert (message.text, get_finish_error(message).code) == ("So far", code)


def test_stream_yields_text_and_calls(scripted_model):
    scripted_model.script(Reply(status=500), Reply("On it now.", calls=[("pay", {"n": 1})]))
    first, *rest = create_chat_model(scripted_model).bind_tools(TOOLS).stream("Hi")
    message = sum(rest, first)
    assert (first.text, message.text, get_calls(message)) == (
        "On",
        "On it now.",
        [("pay", {"n": 1})],
    )
    assert message.usage_metadata["output_tokens"] > 0


def test_stream_raises_instead_of_repeating_text(scripted_model):
    scripted_model.script(Reply("Half an answer", cut_after=1), "Another")
    with pytest.raises(RilletError, match="interrupted"):
        list(create_chat_model(scripted_model).stream("Hi"))


def test_graph_streams_messages(scripted_model):
    scripted_model.script(Reply(calls=[("clock", {})]), "It is noon.")
    agent = create_agent(create_chat_model(scripted_model), [clock])

    async def main():
        parts = agent.astream({"messages": "Time?"}, stream_mode="messages")
        return [message.text async for message, _ in parts if message.text]

    assert asyncio.run(main()) == ["noon", "It", " is", " noon."]


@pytest.mark.parametrize("method", [None, "json_schema", "function_calling"])
def test_with_structured_output_rejects_truncated_json(scripted_model, method):
    class Bill(BaseModel):
        total: int

    def reply(text):
        return Reply(calls=[("Bill", text)]) if method == "function_calling" else text

    scripted_model.script(reply('{"total": 1'), reply('{"total": 10}'))
    chain = create_chat_model(scripted_model).with_structured_output(Bill, method=method)
    assert chain.invoke("Ten euros") == Bill(total=10)


@pytest.mark.parametrize("send", [True, False])
def test_checkpointed_reasoning_is_sent_when_enabled(scripted_model, table, send):
    scripted_model.script(Reply(calls=[("clock", {})], reasoning="Look it up"), "Noon", "Bye")
    for text in ("Time?", "Thanks"):
        model = create_chat_model(scripted_model, send_reasoning=send)
        agent = create_agent(model, [clock], checkpointer=DynamoDBSaver(table))
        state = agent.invoke({"messages": text}, {"configurable": {"thread_id": "t"}})
    assert state["messages"][1].additional_kwargs == {"reasoning_content": "Look it up"}
    sent = scripted_model.requests[-1]["messages"][1]
    assert sent.get("reasoning_content") == ("Look it up" if send else None)


@pytest.mark.parametrize(
    ("is_rejected", "error_text"),
    [
        (lambda body: "stream_options" in body, "Extra inputs are not permitted: stream_options"),
        (lambda body: "max_tokens" in body, "Use 'max_completion_tokens' instead."),
        (
            lambda body: any(
                "tool_calls" in m and "reasoning_content" not in m for m in body["messages"]
            ),
            "Missing `reasoning_content` field in the assistant message",
        ),
    ],
)
def test_rejected_option_is_learned_once(scripted_model, is_rejected, error_text):
    def respond(body):
        if is_rejected(body):
            return Reply(status=400, body=build_error_body(error_text))
        return Reply(calls=[("clock", {})]) if body["messages"][-1]["role"] == "user" else "Noon"

    scripted_model.respond = respond
    model = create_chat_model(scripted_model, max_tokens=9, max_retries=0)
    agent = create_agent(model, [clock], checkpointer=InMemorySaver())
    for _ in range(2):
        state = agent.invoke({"messages": "Time?"}, {"configurable": {"thread_id": "t"}})
        assert state["messages"][-1].text == "Noon"
    assert sum(map(is_rejected, scripted_model.requests)) == 1
