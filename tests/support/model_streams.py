"""Chunk builders, tools and a listener for tests that call the scripted model."""

from langchain_core.callbacks import BaseCallbackHandler

from rillet.llm.listener import ResponseListener
from rillet.model.chat import ChatModel

TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}
    for name in ("pay", "clock")
]


def create_chat_model(server, **options):
    return ChatModel(**{"model": "main", "base_url": server.url, "backoff_seconds": 0} | options)


def build_chunk(finish=None, **fields):
    return {"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]}


def build_call_chunk(arguments=None, name=None, **labels):
    return build_chunk(tool_calls=[{**labels, "function": {"name": name, "arguments": arguments}}])


def build_text_chunks(*deltas, finish="stop"):
    return [*(build_chunk(content=piece) for piece in deltas), build_chunk(finish)]


def build_error_body(message, **details):
    return {"error": {"message": message, **details}}


def get_calls(message):
    return [(call["name"], call["args"]) for call in message.tool_calls]


class RecordingListener(ResponseListener, BaseCallbackHandler):
    """Records what a user would see."""

    def __init__(self):
        self.text, self.reasoning, self.retries, self.usages = "", "", [], []
        self.config = {"callbacks": [self]}

    def on_text_delta(self, run_id, delta):
        self.text += delta

    def on_reasoning_delta(self, run_id, delta):
        self.reasoning += delta

    def on_reset(self, run_id, status):
        self.text = self.reasoning = ""
        if status:
            self.retries.append(status)

    def on_usage(self, run_id, usage):
        self.usages.append(usage)
