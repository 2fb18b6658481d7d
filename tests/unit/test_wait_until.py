import pytest

from tests.support.helpers import wait_until


def test_wait_until_returns_first_truthy_result():
    results = iter([None, 0, "ready"])
    assert wait_until(lambda: next(results)) == "ready"


def test_wait_until_failure_shows_condition_and_last_result():
    pending_jobs = []
    with pytest.raises(AssertionError) as error:
        wait_until(lambda: len(pending_jobs), timeout=0)
    assert "Still 0 after timeout=0 seconds" in str(error.value)
    assert "len(pending_jobs)" in str(error.value)


def test_wait_until_failure_names_builtin_condition():
    with pytest.raises(AssertionError, match="list"):
        wait_until(list, timeout=0)
