"""Current weather from Open-Meteo, which needs no key."""

import json
import os
import re
from typing import Any
from urllib.parse import urlencode
from urllib.request import urlopen

from rillet import ToolError, tool

GEOCODING_ENDPOINT = ("https://geocoding-api.open-meteo.com", "/v1/search")
FORECAST_ENDPOINT = ("https://api.open-meteo.com", "/v1/forecast")
WMO_CODES = {
    "clear": (0, 1),
    "partly cloudy": (2,),
    "overcast": (3,),
    "fog": (45, 48),
    "drizzle": (51, 53, 55),
    "freezing rain": (56, 57, 66, 67),
    "rain": (61, 63, 65, 80, 81, 82),
    "snow": (71, 73, 75, 77, 85, 86),
    "thunderstorm": (95, 96, 99),
}


@tool(timeout=15)
def get_weather(city: str) -> dict[str, Any]:
    """Get the current weather in a city. Give its name alone, in English or Chinese."""
    location = geocode_city(city.strip())
    current = fetch_json(
        *FORECAST_ENDPOINT,
        latitude=location["latitude"],
        longitude=location["longitude"],
        current="temperature_2m,relative_humidity_2m,weather_code",
    )["current"]
    conditions = (name for name, codes in WMO_CODES.items() if current["weather_code"] in codes)
    return {
        "city": location["name"],
        "region": location.get("admin1"),
        "country": location.get("country"),
        "temperature_c": current["temperature_2m"],
        "humidity_percent": current["relative_humidity_2m"],
        "conditions": next(conditions, "unknown"),
    }


def geocode_city(city: str) -> dict[str, Any]:
    # A name matches only in the requested language, and 北京 may match only the villages
    # of that name: the city is 北京市. Cities have a population; most villages do not.
    is_chinese = re.search("[\u4e00-\u9fff]", city)
    locations: list[dict[str, Any]] = []
    for name in [city, f"{city}市"] if is_chinese else [city]:
        locations += fetch_json(
            *GEOCODING_ENDPOINT, name=name, language="zh" if is_chinese else "en"
        ).get("results", [])
        if cities := [location for location in locations if location.get("population")]:
            return cities[0]
    if not locations:
        raise ToolError(f"No city named {city!r} was found. Try its English name, with no country.")
    return locations[0]


def fetch_json(host: str, path: str, **query: object) -> Any:
    host = os.environ.get("WEATHER_API_URL") or host
    try:
        with urlopen(f"{host.rstrip('/')}{path}?{urlencode(query)}", timeout=4) as response:
            return json.load(response)
    except (OSError, ValueError) as error:
        raise ToolError("The weather service is not available.") from error
