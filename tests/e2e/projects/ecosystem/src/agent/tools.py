"""The model, and a tool whose effects a test can count."""

import os
from pathlib import Path

from langchain.chat_models import init_chat_model

model = init_chat_model("openai:scripted-model")


def book_room(city: str) -> str:
    """Book a hotel room in a city."""
    with Path(os.environ["EFFECTS_FILE"]).open("a") as effects:
        print(city, file=effects)
    return f"Booked in {city}."
