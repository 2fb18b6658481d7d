"""Sample weather in Open-Meteo's format. Every location exists, and its weather never changes."""

import random
import time
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from rillet.local.server import Exchange

_CODES = (0, 0, 1, 2, 3, 45, 61, 80)


def serve(exchange: Exchange) -> None:
    url = urlsplit(exchange.path)
    query = dict(parse_qsl(url.query))
    if url.path == "/v1/search":
        exchange.send_complete_response(200, _search_locations(query.get("name", "").strip()))
    elif url.path == "/v1/forecast":
        exchange.send_complete_response(
            200, _build_forecast(query.get("latitude"), query.get("longitude"))
        )
    else:
        exchange.send_complete_response(404, {"error": True, "reason": "Not Found"})


def _search_locations(name: str) -> dict[str, Any]:
    generator = random.Random(name.casefold())
    location = {
        "id": generator.randrange(10**7),
        "name": name,
        "population": generator.randrange(10**5, 10**7),
        "latitude": round(generator.uniform(-50, 65), 4),
        "longitude": round(generator.uniform(-180, 180), 4),
    }
    return {"results": [location]} if name else {}


def _build_forecast(latitude: str | None, longitude: str | None) -> dict[str, Any]:
    generator = random.Random(f"{latitude} {longitude}")
    return {
        "current_units": {"temperature_2m": "°C", "relative_humidity_2m": "%"},
        "current": {
            "time": time.strftime("%Y-%m-%dT%H:00", time.gmtime()),
            "temperature_2m": round(generator.uniform(4, 29), 1),
            "relative_humidity_2m": generator.randrange(30, 90),
            "weather_code": generator.choice(_CODES),
        },
    }
