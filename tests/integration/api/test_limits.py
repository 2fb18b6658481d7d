import time

import pytest

from rillet import Agent
from rillet.testing import Reply
from tests.support.api_client import Client
from tests.support.issuer import Issuer


@pytest.fixture(autouse=True)
def single_minute_clock(monkeypatch):
    """Keep `time.time` within one rate-limit window, however long the test takes."""
    minute_start, start_time = time.time() // 60 * 60, time.monotonic()
    monkeypatch.setattr(time, "time", lambda: minute_start + min(time.monotonic() - start_time, 59))


@pytest.fixture
def create_users(serve, scripted_model):
    """Return a factory of clients. Each has its own server, like an execution environment."""
    scripted_model.respond = lambda request: "Yes."
    with Issuer() as issuer:

        def create_clients(*names, **limits):
            auth = {"RILLET_JWT_ISSUER": issuer.url, "RILLET_JWT_AUDIENCE": issuer.audience}
            return [
                Client(serve(Agent(), **auth, **limits).url, issuer.token(name)) for name in names
            ]

        yield create_clients


def assert_limited(stream, code, max_retry_after):
    assert (stream.status, stream.problem["code"]) == (429, code)
    assert 0 < int(stream.headers["Retry-After"]) <= max_retry_after


def test_run_rate_limit_is_per_user_across_servers(create_users):
    first_client, second_client, other_user = create_users(
        "a", "a", "b", RILLET_RUNS_PER_MINUTE="2"
    )
    for client in (first_client, second_client, first_client):
        client.start_chat("hi", key="same-key").read_to_end()
    second_client.chat("hi")
    assert_limited(first_client.start_chat("hi"), "rate_limited", 60)
    assert_limited(first_client.open_stream("/api/extract", {"input": "hi"}), "rate_limited", 60)
    other_user.chat("hi")


@pytest.mark.parametrize(
    "reply",
    [Reply("Counted."), Reply("Estimated.", usage=False), Reply("Failed", finish="length")],
    ids=lambda reply: reply.text,
)
def test_daily_token_limit_is_per_user(create_users, scripted_model, reply):
    user, other_user = create_users("a", "b", RILLET_TOKENS_PER_DAY="5")
    scripted_model.script(reply)
    user.chat("a question of some length")
    assert_limited(user.start_chat("hi"), "token_limit", 86_400)
    other_user.chat("hi")


def test_cancelled_run_counts_towards_stack_token_limit(create_users, scripted_model):
    user, other_user = create_users("a", "b", RILLET_STACK_TOKENS_PER_DAY="5")
    scripted_model.script(Reply("One two three four.", hold_after=3))
    stream = user.start_chat("a question of some length")
    stream.wait_for_event("message")
    user.post(f"{stream.run_path}/cancel")
    stream.read_to_end()
    assert_limited(other_user.start_chat("hi"), "token_limit", 86_400)


def test_run_of_deleted_thread_counts_towards_token_limit(create_users, scripted_model):
    (user,) = create_users("a", RILLET_TOKENS_PER_DAY="5")
    scripted_model.script(Reply("One two three four.", hold_after=3))
    stream = user.start_chat("a question of some length")
    stream.wait_for_event("message")
    user.request("DELETE", "/api/threads/t")
    stream.read_to_end()
    assert_limited(user.start_chat("hi"), "token_limit", 86_400)
