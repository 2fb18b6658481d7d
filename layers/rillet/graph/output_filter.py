"""Applies the privacy policy to what a graph or a model outputs for the thread's owner."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic_core import to_jsonable_python

from rillet import events
from rillet.json_utils import restore_numbers
from rillet.pii import Shield
from rillet.structured.output_schema import OutputSchema
from rillet.structured.schema import OutputValidationError


def filter_for_owner(shield: Shield, value: object) -> Any:
    """Return any value as JSON that the owner may see."""
    data = to_jsonable_python(value, fallback=str, inf_nan_mode="null", bytes_mode="base64")
    return restore_numbers(data, shield.reveal_json(shield.protect_json(data, "output")))


def add_detokenized_validation(
    schema: OutputSchema, get_shield: Callable[[], Shield]
) -> OutputSchema:
    """Validate what the user receives, since a placeholder is not a valid address or number."""

    def validate_output(output: Any) -> Any:
        shield = get_shield()
        try:
            return schema.validate(filter_for_owner(shield, output))
        except (
            OutputValidationError
        ) as error:  # It goes to the model, and a validator may quote a value.
            raise OutputValidationError(shield.protect(str(error), "tool").split("; ")) from None

    return replace(schema, validate=validate_output)


def filter_event(shield: Shield, event: events.Event) -> events.Event:
    match event:
        case events.PartialEvent():
            return events.PartialEvent(data=_filter_partial(shield, event.data))
        case events.ProgressEvent():
            return events.ProgressEvent(data=filter_for_owner(shield, event.data))
    return event


def _filter_partial(shield: Shield, data: Any, key: str = "") -> Any:
    """The last string is incomplete, and may end in part of a protected value."""

    def filter_complete(value: Any) -> Any:  # The key is context for detecting numbers.
        return filter_for_owner(shield, {key: value}).popitem()[1]

    if isinstance(data, str):
        return shield.stream().feed(data)
    if isinstance(data, list) and data:
        return [*filter_complete(data[:-1]), _filter_partial(shield, data[-1], key)]
    if isinstance(data, dict) and data:
        *complete, (name, value) = data.items()
        last = {filter_for_owner(shield, name): _filter_partial(shield, value, name)}
        return {**filter_complete(dict(complete)), **last}
    return filter_complete(data)
