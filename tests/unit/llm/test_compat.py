"""Contract tests for the private LangChain names in `rillet.llm.compat`."""

import inspect

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_openai import ChatOpenAI
from langgraph.constants import TAG_NOSTREAM

from rillet.llm import compat
from rillet.model.chat import ChatModel
from tests.support.model_streams import TOOLS


def test_overridden_methods_exist_in_chat_openai():
    classes = ChatModel.__mro__[: ChatModel.__mro__.index(ChatOpenAI)]
    names = {name for cls in classes for name, v in vars(cls).items() if inspect.isfunction(v)}
    overrides = {name for name in names if hasattr(ChatOpenAI, name) and name[:2] != "__"}
    assert overrides - {"model_post_init"} == {
        *("validate_environment", "with_structured_output", "_use_responses_api"),
        *("_should_stream", "_should_use_protocol_streaming"),
        *("_generate", "_agenerate", "_stream", "_astream"),
    }


def test_chat_openai_has_no_entry_point_that_bypasses_validation():
    for hook in ("_stream_chat_model_events", "_astream_chat_model_events"):
        assert getattr(ChatOpenAI, hook, None) is None
    for entry in ("invoke", "ainvoke", "stream", "astream", "generate", "agenerate"):
        assert getattr(ChatOpenAI, entry) is getattr(BaseChatModel, entry)


def test_streaming_handler_mixin_makes_invoke_stream():
    tokens = []

    class TokenHandler(BaseCallbackHandler, compat.StreamingHandlerMixin):
        def on_llm_new_token(self, token, **details):
            tokens.append(token)

    GenericFakeChatModel(messages=iter(["a b"])).invoke("Hi", {"callbacks": [TokenHandler()]})
    assert list(filter(None, tokens)) == ["a", " ", "b"]


def test_constants_match_langchain():
    assert compat.NO_STREAM_TAG == TAG_NOSTREAM
    assert compat.PROVIDER_MODULES["bedrock"] == "langchain_aws"


def test_payload_stays_in_chat_completions_form():
    model = ChatModel(model="codex-mini")
    messages = compat.convert_to_messages(model, "Hi")
    assert messages == [HumanMessage("Hi")]
    assert model.prefers_responses_api({})
    assert model.build_chat_payload(messages)["messages"] == [{"role": "user", "content": "Hi"}]


def test_requests_convert_to_responses_form():
    (tool,) = compat.convert_options_to_responses({"tools": TOOLS[:1]})["tools"]
    assert (tool["name"], tool["strict"]) == ("pay", False)
    message = AIMessage([], tool_calls=[{"id": "a", "name": "pay", "args": {}}])
    assert compat.convert_message_to_responses(message) == [
        {"type": "function_call", "name": "pay", "arguments": "{}", "call_id": "a"}
    ]


def test_event_converter_accepts_plain_json():
    item = {"type": "function_call", "id": "fc", "call_id": "a", "name": "pay", "arguments": "{"}
    converter = compat.ResponsesEventConverter()
    event = {"type": "response.output_item.added", "output_index": 0, "item": item}
    assert converter.convert_event(event).tool_call_chunks[0]["name"] == "pay"
    assert converter.arguments_by_item_id == {"fc": "{"}
