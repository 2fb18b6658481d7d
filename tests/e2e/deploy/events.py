"""The files in events/: the function of each, its dependencies and the expected response."""

import json
import platform
from contextlib import contextmanager

from rillet.local import environment
from rillet.testing import Host, Reply, ScriptedModel
from tests.e2e.deploy.commands import ROOT

EVENTS = sorted((ROOT / "events").glob("*.json"))
HOST_ARCHITECTURE = "x86_64" if platform.machine() == "x86_64" else "arm64"
VARIABLE_PREFIXES = (
    "AWS_",
    "KNOWLEDGE_",
    "OPENAI_",
    "POWERTOOLS_",
    "RILLET_",
    "SENDER_",
    "WEATHER_",
)


def respond_with_weather(request):
    last = request["messages"][-1]
    if last["role"] == "tool":
        return Reply(f"The tool says {last['content']}")
    return Reply(calls=[("get_weather", {"city": "北京"})])


@contextmanager
def start_services():
    """A model, and a host for the table, the secrets, SES, the weather and the other functions."""
    with ScriptedModel() as model:
        model.respond = respond_with_weather
        with Host(ROOT, {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "scripted"}) as host:
            yield model, host


def get_local_variables(host, logical_id):
    """The template's variables for a function, pointed at those services."""
    function = host.get_pool(logical_id).function
    values = environment.build_variables(function, host.env, "us-east-1", host.aws_url)
    return {name: value for name, value in values.items() if name.startswith(VARIABLE_PREFIXES)}


def parse_streamed_response(response):
    """Return the status and body of a streamed response, which the emulator does not parse."""
    prelude, _, body = response.partition(bytes(8))
    return json.loads(prelude)["statusCode"], body


def parse_run_events(response):
    status, body = parse_streamed_response(response)
    assert status == 200, body
    return [json.loads(line[6:]) for line in body.split(b"\n") if line.startswith(b"data: ")]


def check_chat(response):
    events = parse_run_events(response)
    assert (events[-1]["type"], events[-1]["reason"]) == ("done", "completed"), events
    [result] = [event for event in events if event["type"] == "tool_result"]
    assert result["ok"] and "temperature" in result["content"], result
    text = "".join(event["delta"] for event in events if event["type"] == "message")
    assert text == f"The tool says {result['content']}"


def check_health(response):
    assert parse_streamed_response(response)[0] == 200


def check_page(response):
    status, body = parse_streamed_response(response)
    assert status == 200 and b"<script" in body


def check_sweep(response):
    assert "errorType" not in json.loads(response), response


def expect_tool_output(word):
    def check(response):
        result = json.loads(response)
        assert result.get("ok") and word in result["content"].lower(), result

    return check


def check_knowledge(response):
    response = json.loads(response)
    assert response.get("statusCode") == 200, response
    result = json.loads(response["body"])["result"]
    assert not result.get("isError") and "return" in result["content"][0]["text"].lower(), result


EXPECTED = {
    "chat": ("AgentFunction", check_chat),
    "email": ("EmailFunction", expect_tool_output("accepted")),
    "health": ("AgentFunction", check_health),
    "knowledge": ("KnowledgeFunction", check_knowledge),
    "page": ("AgentFunction", check_page),
    "products": ("ProductsFunction", expect_tool_output("headphones")),
    "sweep": ("AgentFunction", check_sweep),
    "weather": ("WeatherFunction", expect_tool_output("temperature")),
}
