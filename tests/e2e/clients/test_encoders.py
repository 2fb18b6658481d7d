"""Generated runs, encoded and then decoded by the SDK clients."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from rillet import events
from rillet.api.protocols.ag_ui.encoder import AgUiEncoder
from rillet.api.protocols.ai_sdk.encoder import AiSdkEncoder
from tests.e2e.clients.drivers import SdkClient

USER_MESSAGE = {"id": "m", "role": "user", "content": "Hi"}
START = events.StartEvent(thread_id="t", run_id="1-a")
DONE = events.DoneEvent(reason="completed", usage=events.Usage())


@st.composite
def generate_runs(draw):
    """Return events, and the final text, reasoning and call count. No reset crosses a call."""
    run_events, content, min_lengths = (
        [],
        {"message": "", "reasoning": ""},
        {"message": 0, "reasoning": 0},
    )
    for step in draw(st.lists(st.sampled_from([*content, *content, "reset", "call"]), max_size=14)):
        if step in content:
            delta = draw(st.text("a😀\r\n\u2028 ", min_size=1, max_size=4))
            content[step] += delta
            run_events.append(
                (events.MessageEvent if step == "message" else events.ReasoningEvent)(delta=delta)
            )
        elif step == "reset":
            content = {
                k: v[: draw(st.integers(min_lengths[k], len(v)))] for k, v in content.items()
            }
            keep, keep_reasoning = map(len, content.values())
            run_events.append(events.ResetEvent(keep=keep, keep_reasoning=keep_reasoning))
        else:
            call = {"id": f"call-{len(run_events)}", "tool": "look_up"}
            run_events += (
                events.ToolCallEvent(**call, args={}),
                events.ToolResultEvent(**call, ok=True, content=""),
            )
            min_lengths = {kind: len(text) for kind, text in content.items()}
    return run_events, (*content.values(), sum(event.type == "tool_call" for event in run_events))


def encode_body(encoder, run_events):
    chunks = (
        json.dumps(c) for event in (START, *run_events) for c in encoder.translate_event(event)
    )
    return "".join(f"data: {chunk}\n\n" for chunk in chunks)


def decode_with_agui(node, run_events, messages=(USER_MESSAGE,)):
    encoded = encode_body(AgUiEncoder("t", "r", list(messages)), run_events)
    state = SdkClient(node, kind="Agui", messages=messages, bodies=[encoded]).send_command("run")
    assert state.error is None
    return state


def decode_with_ai_sdk(node, run_events):
    encoded = encode_body(AiSdkEncoder(), run_events)
    return SdkClient(node, kind="AiSdk", bodies=[encoded]).send_command("send", text="Hi")


def join_field(items, filter_key, filter_value, field):
    return "".join(item.get(field, "") for item in items if item[filter_key] == filter_value)


@settings(max_examples=40)
@given(generate_runs(), st.data())
def test_agui_client_shows_final_content_once_after_replay(node, run, data):
    run_events, expected = run
    prefix = run_events[: data.draw(st.integers(0, len(run_events)))]
    for history in ([USER_MESSAGE], decode_with_agui(node, prefix).messages):
        messages = decode_with_agui(node, [*run_events, DONE], history).messages
        texts = (
            join_field(messages, "role", role, "content") for role in ("assistant", "reasoning")
        )
        assert (*texts, sum(len(message.get("toolCalls", ())) for message in messages)) == expected
        assert sum(message["role"] == "tool" for message in messages) == expected[-1]


@settings(max_examples=60)
@given(generate_runs())
def test_ai_sdk_client_shows_final_content(node, run):
    run_events, expected = run
    state = decode_with_ai_sdk(node, [*run_events, DONE])
    parts = state.messages[-1]["parts"]
    texts = (join_field(parts, "type", kind, "text") for kind in ("text", "reasoning"))
    assert (*texts, sum(part["type"] == "tool-look_up" for part in parts)) == expected
    assert state.status == "ready"
    assert all(part.get("state") != "streaming" for part in parts)


def test_structured_result_replaces_its_partials(node):
    retracted = [events.PartialEvent(data={"city": "Os"}), events.ResetEvent(keep=0)]
    run_events = [
        *retracted,
        events.PartialEvent(data={}),
        events.ResultEvent(data={"city": None}),
        DONE,
    ]
    assert decode_with_agui(node, run_events).result == {"city": None}

    def get_results(run_events):
        parts = decode_with_ai_sdk(node, run_events).messages[-1]["parts"]
        return [part["data"] for part in parts if part["type"] == "data-result"]

    assert get_results(run_events) == [{"value": {"city": None}, "complete": True}]
    assert get_results(retracted[:1]) == [{"value": {"city": "Os"}, "complete": False}]
    assert get_results([*retracted, DONE]) == []
