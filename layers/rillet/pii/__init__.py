"""Detects personal data and replaces it in model requests, stored items and logs."""

from rillet.pii.policy import Detector, Direction, Privacy, Strategy
from rillet.pii.redactor import BlockedDataError
from rillet.pii.shield import Shield
from rillet.pii.stream import StreamFilter

__all__ = [
    "BlockedDataError",
    "Detector",
    "Direction",
    "Privacy",
    "Shield",
    "Strategy",
    "StreamFilter",
]
