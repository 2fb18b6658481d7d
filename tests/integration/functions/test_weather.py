import json
from urllib.parse import parse_qsl, urlsplit

import pytest

from weather.tool import get_weather

BEIJING = {"name": "北京市", "country": "中国", "latitude": 39.9, "longitude": 116.4}
LOCATIONS = {
    ("Oslo", "en"): [{"name": "Oslo", "country": "Norway", "latitude": 59.9, "longitude": 10.7}],
    ("北京", "zh"): [{"name": "北京", "latitude": 30.7, "longitude": 108.7}],
    ("北京市", "zh"): [{**BEIJING, "population": 19_000_000}],
}


@pytest.fixture
def queries(start_upstream, monkeypatch):
    queries = []

    def handle_request(path, body):
        queries.append(query := dict(parse_qsl(urlsplit(path).query)))
        if path.startswith("/v1/search?"):
            locations = LOCATIONS.get((query.get("name"), query["language"]))
            return 200, json.dumps({"results": locations} if locations else {})
        current = {"temperature_2m": len(queries), "relative_humidity_2m": 80, "weather_code": 73}
        return 200, json.dumps(
            {"current": {key: current[key] for key in query["current"].split(",")}}
        )

    monkeypatch.setenv("WEATHER_API_URL", start_upstream(handle_request) + "/")
    return queries


def test_weather_is_fetched_on_each_call(queries):
    assert get_weather.function(" Oslo ") == {
        "city": "Oslo",
        "region": None,
        "country": "Norway",
        "temperature_c": 2,
        "humidity_percent": 80,
        "conditions": "snow",
    }
    assert get_weather.function("Oslo")["temperature_c"] == 4


def test_chinese_name_finds_the_city_and_not_a_village(queries):
    assert get_weather.function("北京")["country"] == "中国"
    assert queries[-1]["latitude"] == "39.9"


@pytest.mark.parametrize("city", ["Atlantis", "Oslo&language=zh#", ""])
def test_unknown_city_returns_an_error(city, queries):
    reply = get_weather({"args": {"city": city}})

    assert not reply["ok"]
    assert reply["content"].startswith(f"No city named {city!r}")


@pytest.mark.parametrize("reply", [(503, "down"), (200, "<html>"), None])
def test_service_failure_returns_an_error(reply, start_upstream, monkeypatch):
    monkeypatch.setenv("WEATHER_API_URL", start_upstream(lambda path, body: reply))

    assert "not available" in get_weather({"args": {"city": "Oslo"}})["content"]
