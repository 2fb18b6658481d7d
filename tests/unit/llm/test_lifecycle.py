import inspect
import re
from datetime import date, datetime

import pytest
from anthropic._data.deprecated_models import DEPRECATED_MODELS
from openai.types.shared import chat_model

from rillet.llm.lifecycle import SHUTDOWN_DATES, get_shutdown_warning


def read_sdk_shutdown_dates():
    dates = {
        model: datetime.strptime(re.sub(r"(?<=\d)[a-z]{2}", "", text), "%B %d, %Y").date()
        for model, text in DEPRECATED_MODELS.items()
    }
    for entry in inspect.getsource(chat_model).partition("Deprecated values:")[2].split("\n- "):
        if match := re.search(r"Announced\s+shutdown\s+date:\s+([\d-]{10})", entry):
            dates |= dict.fromkeys(re.findall(r'"([\w.-]+)"', entry), date.fromisoformat(match[1]))
    return dates


def test_shutdown_dates_include_those_of_installed_sdks():
    expected = read_sdk_shutdown_dates()
    assert len(expected) > 50
    assert {model: SHUTDOWN_DATES.get(model) for model in expected} == expected


@pytest.mark.parametrize("model", ["gpt-4.1-mini", "openai:gpt-4.1-mini", "openai/gpt-4.1-mini"])
def test_warning_names_model_and_shutdown_date(model):
    warning = get_shutdown_warning(model, today=date(2027, 1, 13))
    assert "gpt-4.1-mini shuts down on 2027-01-14" in warning
    assert "was shut down on" in get_shutdown_warning(model, today=date(2027, 1, 14))


@pytest.mark.parametrize("model", ["gpt-6-luna", "llama3:8b", "anthropic:claude-sonnet-5-6", ""])
def test_current_model_has_no_warning(model):
    assert get_shutdown_warning(model) is None
