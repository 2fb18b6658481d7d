import anthropic
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import ToolMessage
from pydantic import BaseModel

from rillet.testing import Reply

CALLS = [("get_weather", {"city": "北京"}), ("get_weather", {"city": "San José"})]


def get_weather(city: str) -> str:
    """Return the weather."""


@pytest.fixture(params=[False, True], ids=["complete", "streamed"])
def chat(scripted_model, request):
    url = scripted_model.url.removesuffix("/v1")
    return ChatAnthropic(
        model="claude-haiku-4-5", base_url=url, api_key="x", streaming=request.param
    )


def test_tool_round_trip_is_recorded_in_chat_completions_form(scripted_model, chat):
    scripted_model.script(Reply("Let me check.", CALLS, reasoning="Two cities."), "It is cold.")
    model, messages = chat.bind_tools([get_weather]), [("system", "Be brief."), ("user", "Hi")]
    reply = model.invoke(messages)
    assert reply.text == "Let me check."
    assert [(call["name"], call["args"]) for call in reply.tool_calls] == CALLS
    assert reply.response_metadata["stop_reason"] == "tool_use"
    assert reply.usage_metadata["output_tokens"] > 0

    results = [ToolMessage("cold", tool_call_id=call["id"]) for call in reply.tool_calls]
    assert model.invoke([*messages, reply, *results]).text == "It is cold."
    request = scripted_model.requests[-1]
    roles = [message["role"] for message in request["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "tool"]
    assert request["tools"][0]["function"]["name"] == "get_weather"
    assert scripted_model.raw_requests[-1]["system"] == "Be brief."

    with pytest.raises(anthropic.BadRequestError, match="call_1"):
        model.invoke([*messages, reply, results[0]])


@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
def test_demo_fills_structured_output(chat, method):
    class Contact(BaseModel):
        email: str

    contact = chat.with_structured_output(Contact, method=method).invoke("I am ana@example.com")
    assert contact == Contact(email="ana@example.com")
