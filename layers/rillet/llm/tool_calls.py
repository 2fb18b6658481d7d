"""Assembles streamed tool-call fragments, whose ids and indexes providers label unreliably."""

import json
import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from rillet.json_utils import normalize_surrogates, parse_strict_json

MAX_CALLS = 128
MAX_ARGUMENT_CHARACTERS = 250_000
_VALID_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_VALID_NAME = re.compile(r"[\w.:/-]{1,128}")
_OPAQUE_FIELDS = ("extra_content", "thought_signature", "provider_specific_fields")


@dataclass
class ParsedToolCall:
    id: str
    name: str
    args: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    """Why the call must not run."""
    opaque_fields: dict[str, Any] = field(default_factory=dict)
    """Fields that the provider requires back unchanged."""


@dataclass
class _PartialToolCall:
    index: object
    id: str
    name: str = ""
    argument_deltas: list[str] = field(default_factory=list)
    name_repeated: bool = False
    opaque_fields: dict[str, Any] = field(default_factory=dict)

    @property
    def arguments(self) -> str:
        return "".join(self.argument_deltas)

    def is_complete(self) -> bool:
        try:
            parse_strict_json(self.arguments)
        except ValueError:
            return False
        return True


class ToolCallAssembler:
    def __init__(self, tool_names: Collection[str]) -> None:
        self._tool_names = tool_names
        self._calls: list[_PartialToolCall] = []

    def __len__(self) -> int:
        return len(self._calls)

    def add_fragment(self, fragment: dict[str, Any]) -> int:
        """Add one Chat Completions fragment, and return its character count."""
        function = fragment.get("function") or {}
        index, call_id = fragment.get("index"), str(fragment.get("id") or "")
        name, delta = str(function.get("name") or ""), function.get("arguments")
        if not isinstance(delta, str):
            delta = "" if delta is None else json.dumps(delta)
        opaque_fields = {key: fragment[key] for key in _OPAQUE_FIELDS if fragment.get(key)}
        if not (call_id or name or delta):
            if opaque_fields and (call := self._find_call(index, call_id, name)):
                call.opaque_fields |= opaque_fields
            return 0

        call = self._find_call(index, call_id, name)
        if call and call_id and (call.id, call.name) == (call_id, name) and _is_resent(call, delta):
            call.opaque_fields |= opaque_fields
            return 0
        if call is None or self._starts_new_call(call, call_id, name, delta):
            name = name or (call.name if call else "")
            call = _PartialToolCall(index, call_id)
            self._calls.append(call)
        call.id = call.id or call_id
        call.opaque_fields |= opaque_fields
        if name != call.name:
            call.name += name
        call.name_repeated = bool(name and call.argument_deltas and not delta)
        if delta:
            call.argument_deltas.append(delta)
        return len(name) + len(delta)

    def add_inline_call(self, text: str) -> None:
        """Add a call that the model wrote as text: `{"name": ..., "arguments": ...}`."""
        try:
            document = parse_strict_json(text)
            name = str(document["name"])
            arguments = document.get("arguments", document.get("parameters", {}))
        except ValueError, KeyError, TypeError:
            self._calls.append(_PartialToolCall(None, "", argument_deltas=[text]))
        else:
            arguments = arguments if isinstance(arguments, str) else json.dumps(arguments)
            self._calls.append(_PartialToolCall(None, "", name, [arguments]))

    def parse_calls(self) -> list[ParsedToolCall]:
        """Return the calls, each with a unique id."""
        calls: dict[str, ParsedToolCall] = {}
        for call in self._calls[:MAX_CALLS]:
            is_id_usable = _VALID_ID.fullmatch(call.id) and call.id not in calls
            call_id = call.id if is_id_usable else f"call_{secrets.token_hex(12)}"
            arguments = normalize_surrogates(call.arguments)
            calls[call_id] = _parse_call(call_id, call.name.strip(), arguments)
            calls[call_id].opaque_fields = call.opaque_fields
        return list(calls.values())

    def _find_call(self, index: object, call_id: str, name: str) -> _PartialToolCall | None:
        """Return the call that a fragment may continue."""
        calls = [call for call in self._calls if index is None or call.index == index]
        if not calls and not name:
            calls = [call for call in self._calls[-1:] if not call.is_complete()]
        calls = [call for call in calls if call_id and call.id == call_id] or calls
        return calls[-1] if calls else None

    def _starts_new_call(self, call: _PartialToolCall, call_id: str, name: str, delta: str) -> bool:
        opens_object = delta.lstrip().startswith("{")
        if name and call.name:
            if name != call.name:  # Unless the name itself is streamed in fragments.
                is_new_id = call_id not in ("", call.id)
                return is_new_id or bool(call.argument_deltas) or call.name in self._tool_names
            if call_id and call.id and call_id != call.id:
                return opens_object or not delta
        return opens_object and bool(name or call.name_repeated) and call.is_complete()


def _is_resent(call: _PartialToolCall, delta: str) -> bool:
    return delta.endswith("}") and delta == call.arguments and call.is_complete()


def _parse_call(call_id: str, name: str, arguments: str) -> ParsedToolCall:
    if not _VALID_NAME.fullmatch(name):
        error = "it was not a well-formed call with a tool's name"
        return ParsedToolCall(call_id, "unknown", error=error)
    if len(arguments) > MAX_ARGUMENT_CHARACTERS:
        error = f"the arguments exceed {MAX_ARGUMENT_CHARACTERS} characters"
        return ParsedToolCall(call_id, name, error=error)
    try:
        args = parse_strict_json(arguments.strip() or "{}")
        if not isinstance(args, dict):
            raise ValueError("not an object")
    except ValueError as reason:
        error = f"the arguments are not a valid JSON object ({reason!s:.200}): {arguments:.300}"
        return ParsedToolCall(call_id, name, error=error)
    return ParsedToolCall(call_id, name, args)
