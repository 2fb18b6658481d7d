import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage

from rillet.errors import RilletError
from rillet.llm.truncation import build_correction, estimate_tokens, trim_messages
from rillet.testing import Reply
from tests.support.model_streams import build_error_body, create_chat_model

SYSTEM = SystemMessage("Be brief.")
OVERFLOW_ERRORS = {
    "OpenAI": (400, "This model's maximum context length is 2048 tokens. However, ..."),
    "llama.cpp": (400, "request (7413 tokens) exceeds the available context size (2048 tokens)"),
    "Qwen": (400, "Range of input length should be [1, 2048]"),
    "a rate tier": (429, "Request too large for gpt on tokens per min"),
    "another wording": (400, "The text exceeds the maximum allowed input length"),
    "a proxy": (413, ""),
}


def build_round(result, argument="x"):
    call = {"id": "c", "name": "look", "args": {"at": argument}}
    return [AIMessage("", tool_calls=[call]), ToolMessage(result, tool_call_id="c")]


def build_thread(turns):
    messages = [SYSTEM]
    for number in range(turns):
        messages += [
            HumanMessage(f"Question {number}"),
            *build_round("word " * 30),
            AIMessage("Yes"),
        ]
    return messages


def set_request_limit(server, characters, error_text="OpenAI"):
    status, text = OVERFLOW_ERRORS[error_text]

    def respond(body):
        fits = len(json.dumps(body["messages"])) <= characters
        return "Fine" if fits else Reply(status=status, body=build_error_body(text))

    server.respond = respond


lengths = st.sampled_from([0, 10, 300, 5000])


@given(
    st.lists(st.tuples(lengths, st.lists(lengths, max_size=5)), min_size=1, max_size=6),
    st.integers(250, 4000),
)
def test_trimmed_messages_fit_with_valid_role_order(turns, limit):
    messages = [SYSTEM]
    for question_length, results in turns:
        messages.append(HumanMessage("?" * question_length))
        for length in results:
            messages += build_round("r" * length, "a" * length)
    before = [message.model_copy(deep=True) for message in messages]

    sent = trim_messages(messages, limit, limit).messages

    assert estimate_tokens(sent) <= limit
    assert (sent[0], sent[1].type, sent[-1].type) == (SYSTEM, "human", messages[-1].type)
    roles = "".join(message.type[0] for message in sent)
    assert set(roles.replace("at", "")) <= {"s", "h", "a"}
    assert not any(pair in roles for pair in ("hh", "th", "aa"))
    assert messages == before


def test_thread_that_fits_is_unchanged():
    assert trim_messages(build_thread(20), 10_000, 10_000).messages == build_thread(20)


def test_omitted_turns_are_not_read():
    unreadable = [None] * 1000
    assert (
        trim_messages([SYSTEM, *unreadable, *build_thread(50)[1:]], 500, 500).messages[-4].text
        == "Question 49"
    )


def test_large_result_does_not_displace_earlier_turns():
    huge = [HumanMessage("Read it"), *build_round("x" * 100_000), AIMessage("It is long.")]
    sent = trim_messages([*build_thread(1), *huge, HumanMessage("And?")], 2000, 2000).messages
    assert [sent[1].text, sent[-2].text] == ["Question 0", "It is long."]


def test_correction_does_not_displace_question():
    messages = [HumanMessage("Question " * 500), AIMessage("Wrong"), build_correction("Again")]
    assert trim_messages(messages, 200, 200).messages[0].text.startswith("Question")


def test_configured_context_tokens_limit_the_request(scripted_model):
    set_request_limit(scripted_model, 16_000)
    create_chat_model(scripted_model, context_tokens=2000).invoke(
        [*build_thread(500), HumanMessage("Last")]
    )
    (body,) = scripted_model.requests
    assert 40 < len(body["messages"]) < 200


@pytest.mark.parametrize("error_text", OVERFLOW_ERRORS)
def test_context_limit_is_learned_from_overflow(scripted_model, error_text):
    set_request_limit(scripted_model, 8000, error_text)
    model, messages = create_chat_model(scripted_model), [*build_thread(150), HumanMessage("Last")]
    assert model.invoke(messages).text == "Fine"
    scripted_model.requests.clear()
    assert model.invoke(messages).text == "Fine"
    (body,) = scripted_model.requests
    texts = [message["content"] for message in body["messages"]]
    assert (texts[0], texts[-5], texts[-1]) == ("Be brief.", "Question 149", "Last")


@pytest.mark.parametrize(
    "turn",
    [
        lambda text: [HumanMessage(text)],
        lambda text: [HumanMessage([{"type": "text", "text": text}])],
        lambda text: [HumanMessage("Look"), *build_round(text)],
        lambda text: [HumanMessage("Save"), *build_round("Saved", text)],
    ],
    ids=["message", "block", "result", "argument"],
)
def test_oversized_text_is_truncated_with_note(scripted_model, turn):
    set_request_limit(scripted_model, 3000)
    assert (
        create_chat_model(scripted_model).invoke(turn("START" + "北" * 50_000 + "END")).text
        == "Fine"
    )
    sent = json.dumps(scripted_model.requests[-1])
    assert all(mark in sent for mark in ("START", "characters left out", "END"))


def test_learned_limit_does_not_truncate_current_turn(scripted_model):
    model = create_chat_model(scripted_model)
    set_request_limit(scripted_model, 3000)
    model.invoke("北" * 50_000)
    set_request_limit(scripted_model, 100_000)
    model.invoke("word " * 5000)
    assert scripted_model.requests[-1]["messages"][0]["content"] == "word " * 5000


def test_irreducible_request_raises_context_overflow(scripted_model):
    set_request_limit(scripted_model, 100)
    with pytest.raises(RilletError, match="context window"):
        create_chat_model(scripted_model).invoke(
            [SystemMessage("Rule. " * 500), *build_thread(30)[1:]]
        )
    assert len(scripted_model.requests) < 25
