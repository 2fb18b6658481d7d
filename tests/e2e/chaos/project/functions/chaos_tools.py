"""The code of every tool. Each call reports its effect, with the arguments that it received."""

import asyncio
import json
import os
from contextlib import closing
from http.client import HTTPConnection


def report_effect(tool, **args):
    """Return the tool's result. The test may inject a fault before it responds."""
    with closing(HTTPConnection(os.environ["CHAOS_EFFECTS_ADDRESS"])) as connection:
        connection.request("POST", "/", json.dumps({"tool": tool, "args": args}).encode())
        return json.load(connection.getresponse())


def record(label: str) -> str:
    """Has an effect that must not happen twice."""
    return report_effect("record", label=label)


async def lookup(label: str) -> str:
    """Is safe to repeat. Its result holds personal data."""
    return await asyncio.to_thread(report_effect, "lookup", label=label)


async def reship(label: str, parcel: str) -> str:
    """Its result echoes `parcel`, an id that has the format of a phone number."""
    return await asyncio.to_thread(report_effect, "reship", label=label, parcel=parcel)


def refund(label: str, customer: str, parcel: str, amount: int) -> str:
    """Needs approval above an amount."""
    return report_effect("refund", label=label, customer=customer, parcel=parcel, amount=amount)


async def notify(label: str, customer: str) -> str:
    """Always needs the owner's approval."""
    return await asyncio.to_thread(report_effect, "notify", label=label, customer=customer)


TOOLS = [record, lookup, reship, refund, notify]
