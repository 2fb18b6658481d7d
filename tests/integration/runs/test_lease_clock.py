"""Leases under the real clock. Other tests expire a lease by editing its item.

No test here subscribes to a run, so a slow machine cannot cause an unplanned takeover.
"""

import json
import time

import pytest

from rillet.testing import Reply
from tests.support.api_client import get_text
from tests.support.helpers import wait_until
from tests.support.stack import start_stack

LEASE_SECONDS = 3


@pytest.fixture(scope="module")
def shared_stack():
    with start_stack(RILLET_LEASE_SECONDS=str(LEASE_SECONDS)) as stack:
        yield stack


def read_record(stack):
    (item,) = (item for item in stack.scan_items().values() if "head" in item)
    return json.loads(item["head"]["S"])


def test_lease_is_renewed_while_model_is_silent(stack, user):
    stack.model.script(reply := Reply("One two three", hold_after=1))
    stream = user.start_chat("go")
    wait_until(reply.holding.is_set)
    before = read_record(stack)

    # This takes more than one renewal, unless the process stalls.
    wait_until(lambda: read_record(stack)["lease_until"] > before["lease_until"] + LEASE_SECONDS)
    after = read_record(stack)
    assert after["lease_until"] <= time.time() + LEASE_SECONDS
    assert (after["holder"], after["epoch"]) == (before["holder"], before["epoch"])
    reply.release()
    assert (get_text(stream.read_to_end()), len(stack.model.requests)) == ("One two three", 1)


def test_lease_of_killed_writer_expires_by_clock(stack, user):
    stack.model.script(reply := Reply("One two three", hold_after=1), "Recovered.")
    user.start_chat("go")
    wait_until(reply.holding.is_set)
    stack.kill_writer(expire_lease=False)
    before = read_record(stack)

    wait_until(lambda: stack.host.invoke("AgentFunction", {"rillet": "sweep"})["stalled"])
    assert time.time() > before["lease_until"]
    wait_until(lambda: user.get_thread()["active_run"] is None)
    assert user.get_messages() == [("user", "go"), ("assistant", "Recovered.")]
    assert read_record(stack)["epoch"] == before["epoch"] + 1
