"""`rillet chat` against the local host."""

import os
import signal
import subprocess
import sys
import threading
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from rillet.cli import app
from rillet.client.connection import Connection
from rillet.client.terminal import format_printable_json, replace_control_characters
from rillet.errors import SetupError
from rillet.testing import Reply
from tests.e2e.clients.drivers import TIMEOUT_SECONDS

ORDER_CALL = ("order", {"item": "tea"})


def run_chat(user, *lines, url=None):
    arguments = ["chat", url or user.url, "--token", user.token, "--thread", user.thread_id]
    return CliRunner().invoke(app, arguments, "".join(f"{line}\n" for line in lines), color=True)


def test_call_is_approved_edited_and_rejected(user, model):
    model.script(
        Reply(calls=[ORDER_CALL]),
        "Sent.",
        Reply(calls=[ORDER_CALL]),
        "Sent.",
        Reply(calls=[ORDER_CALL]),
        "No tea.",
    )
    edits = [
        "e",
        "",
        "many",
        "edit",
        "42",
        "2",
    ]  # The first edit is invalid, so the prompt repeats.
    result = run_chat(user, "One", "what?", " Y ", "Two", *edits, "Three", "r", "Too late")

    assert result.exit_code == 0
    assert "invalid_decision" in result.stderr
    approved, edited, rejected = user.get_messages("tool")
    assert approved == "Ordered 1 tea."
    assert edited.endswith("Ordered 2 42.")
    assert rejected.endswith("Too late")
    assert '→ order {"item": "tea"}' in result.stdout
    assert "← order Ordered 1 tea." in result.stdout


def test_thread_resumes_with_history_and_pending_interrupt(user, model):
    model.script(Reply("One moment.", [("ask_size", {})]), "Noted.")
    run_chat(user, "A shirt")
    output = run_chat(user, "M").stdout
    expected = ["> A shirt", "One moment.", "Which size?", "Size M.", "Noted."]
    assert sorted(expected, key=output.index) == expected


@pytest.mark.parametrize("fault", ["cut", "clean end", "silence", "lost start"])
def test_reconnection_neither_loses_nor_repeats_events(user, model, proxy, fault):
    model.script(Reply("One two three four five", delay=0.01))
    released = threading.Event()

    def fail_first_stream(request, chunks):
        is_first = request is next(
            (candidate for candidate in proxy.requests if candidate.method == "POST"), None
        )
        for chunk in chunks:
            before, marker, _ = chunk.partition(b"start" if fault == "lost start" else b"three")
            yield before if is_first else chunk
            if is_first and marker:
                if fault == "clean end":
                    return
                if fault == "silence":
                    released.wait()
                raise ConnectionError

    proxy.relay = fail_first_stream
    result = run_chat(user, "Count", url=proxy.url)
    released.set()
    assert result.stdout == "One two three four five\n"
    assert sum(candidate.path.endswith(("/chat", "/events")) for candidate in proxy.requests) >= 2
    assert (user.get_messages(), len(model.requests)) == (["Count"], 1)


def test_reconnect_is_followed(user, model, proxy):
    model.script(reply := Reply("One two three", hold_after=1))
    with Connection(user.url, user.token).open_stream(
        "POST", "/api/chat", json={"message": "Count", "thread_id": user.thread_id}
    ):
        pass
    proxy.alter = lambda request: "last-event-id" in request.headers and reply.release()
    assert run_chat(user, url=proxy.url).stdout.endswith("\nOne two three\n")


def test_ctrl_c_cancels_the_run_and_not_the_chat(user, model):
    model.script(Reply("One two three", hold_after=1), "Sure.")
    # A background job of a shell ignores SIGINT, and its child processes inherit that.
    code = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); "
    command = [sys.executable, "-c", code + "from rillet.cli import main; main()", "chat", user.url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"RILLET_TOKEN": user.token}, **pipes) as chat:
        print("Count", file=chat.stdin, flush=True)
        assert chat.stdout.read(3) == "One"
        chat.send_signal(signal.SIGINT)
        rest, _ = chat.communicate("Enough\n", TIMEOUT_SECONDS)
    assert rest.endswith("Cancelled.\nSure.\n")
    assert chat.returncode == 0


def test_model_output_has_no_control_sequences(user, model):
    control_sequences = "a\x1b]0;title\x07\x9b2J\r\u202eb"
    model.script(Reply(control_sequences, [("order", {"item": control_sequences})]), "Done.")
    output = run_chat(user, "Hi", "a").stdout
    assert not [mark for mark in ("\x1b]", "\x07", "\x9b", "\r", "\u202e") if mark in output]
    assert r'item: "a\u001b]0;title\u0007\u009b2J\r\u202eb"' in output


@given(st.text(st.characters(exclude_categories=())))
def test_control_characters_are_replaced(text):
    assert {
        c for c in replace_control_characters(text) if unicodedata.category(c) in ("Cc", "Cs")
    } <= {"\n", "\t"}
    assert format_printable_json(text).isprintable()


def test_failed_run_reports_retracted_text_and_exits_1(user, model):
    model.script(Reply("Wrong words here", cut_after=2), Reply("Half an", finish="length"))
    result = run_chat(user, "Hi")
    assert "Disregard the text from “Wrong words”" in result.stdout
    assert "Error (" in result.stderr
    assert result.exit_code == 1


def test_missing_token_is_explained(user):
    result = CliRunner().invoke(app, ["chat", user.url], "Hi\n")
    assert result.exit_code == 1
    assert "RILLET_TOKEN" in result.stderr


@pytest.mark.parametrize(
    "url_text",
    [
        " http://127.0.0.1:8000/ ",
        "127.0.0.1:8000",
        "http://127.0.0.1:8000/api/chat",
        "HTTP://127.0.0.1:8000/?x#y",
    ],
)
def test_url_and_token_are_normalized(url_text):
    request = (connection := Connection(url_text, "Bearer abc\r\n")).http.build_request(
        "GET", "/api/me"
    )
    assert (request.url, connection.token) == ("http://127.0.0.1:8000/api/me", "abc")


@pytest.mark.parametrize(
    ("url", "token"),
    [("", None), ("ftp://a", None), ("http://shop.invalid", "abc"), ("localhost", "a\nb")],
)
def test_invalid_url_or_token_raises_setup_error(url, token):
    with pytest.raises(SetupError):
        Connection(url, token)
