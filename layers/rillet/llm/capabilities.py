"""Which API and optional request fields an endpoint accepts, as learned from its errors."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from rillet.llm.errors import UNKNOWN_MODEL, ModelRequestError

type ModelApi = Literal["responses", "chat_completions"]

_FORMAT_TYPES = ("json_schema", "json_object")
_FORMAT_ERROR = re.compile(
    r"response[_ ]format|text\.format|json[_ ]?(schema|object|mode)|grammar|structured"
    r"|failed to parse input"
)
_SCHEMA_ERROR = re.compile(
    r"invalid (json )?schema|conversion|grammar|features|keyword|in context=|must contain the word"
    r"|failed to parse input"
)
_MAX_REJECTED_FORMATS = 100
_GPT_VERSION = re.compile(r"(?:^|[/.])gpt-(\d)(?:\.(\d+))?(?!\d)")


def requires_responses_api(model_name: str) -> bool:
    """From GPT-5.6 on, Chat Completions rejects tools unless `reasoning_effort` is `none`."""
    match = _GPT_VERSION.search(model_name.lower())
    return match is not None and (int(match[1]), int(match[2] or 0)) >= (5, 6)


@dataclass(frozen=True)
class EndpointCapabilities:
    required_api: ModelApi | None = None
    """Configured or learned. None lets the model and the options choose."""
    output_limit_field: str = "max_tokens"
    requires_reasoning_content: bool = False
    tools_exclude_reasoning: bool = False
    can_disable_reasoning: bool = True
    accepts_stream_options: bool = True
    accepts_reasoning_summary: bool = True
    returns_encrypted_reasoning: bool = True
    accepts_encrypted_reasoning: bool = True
    best_format_index: int = 0
    rejected_format_hashes: tuple[int, ...] = ()
    """Formats rejected for their schema. One caller's schema must not downgrade another's."""

    def adapt_options(self, options: dict[str, Any]) -> dict[str, Any]:
        """Return `options` without what the endpoint would reject on either API."""
        options = options | {"stream": True}
        if response_format := self._select_format(options.pop("response_format", None)):
            options["response_format"] = response_format
        if not options.get("tools"):
            for name in ("tools", "tool_choice", "parallel_tool_calls"):
                options.pop(name, None)
        return options

    def downgrade_for_error(
        self, api: ModelApi, options: dict[str, Any], error: ModelRequestError
    ) -> EndpointCapabilities | None:
        """Return capabilities that avoid what `error` rejects, if any are left to try."""
        candidates = (replace(self, **change) for change in self._list_changes(api, error))
        downgraded = next((candidate for candidate in candidates if candidate != self), None)
        return downgraded or self._downgrade_format(options.get("response_format"), error)

    def _list_changes(self, api: ModelApi, error: ModelRequestError) -> list[dict[str, Any]]:
        text, can_switch_api = error.response_text, self.required_api is None
        if api == "responses" and error.status in (404, 405, 501):
            is_path_missing = can_switch_api and not UNKNOWN_MODEL.search(text)
            return [{"required_api": "chat_completions"}] if is_path_missing else []
        changes: dict[str, dict[str, Any]]
        if api == "responses":
            changes = {
                r"reasoning[. ]summar": {"accepts_reasoning_summary": False},
                r"encrypted content is not supported": {"returns_encrypted_reasoning": False},
                r"invalid_encrypted_content|following item": {"accepts_encrypted_reasoning": False},
            }
        elif can_switch_api and "v1/responses" in text and error.status in (400, 404):
            return [{"required_api": "responses"}]
        else:
            changes = {
                r"stream_options|include_usage": {"accepts_stream_options": False},
                r"max_completion_tokens": {"output_limit_field": "max_completion_tokens"},
                r"reasoning_content": {"requires_reasoning_content": True},
                r"reasoning_effort to .?none": {
                    "tools_exclude_reasoning": self.can_disable_reasoning
                },
            }
        if error.code != "model_refused":
            return []
        return [change for pattern, change in changes.items() if re.search(pattern, text)]

    def _downgrade_format(
        self, sent_format: dict[str, Any] | None, error: ModelRequestError
    ) -> EndpointCapabilities | None:
        if not sent_format or sent_format.get("type") not in _FORMAT_TYPES:
            return None
        names_format = _FORMAT_ERROR.search(error.response_text)
        if error.code != "model_refused" and not (names_format and error.status in (404, 500, 501)):
            return None
        if names_format and not _SCHEMA_ERROR.search(error.response_text):
            return replace(self, best_format_index=_FORMAT_TYPES.index(sent_format["type"]) + 1)
        recent_hashes = self.rejected_format_hashes[-_MAX_REJECTED_FORMATS:]
        return replace(self, rejected_format_hashes=(*recent_hashes, _hash_format(sent_format)))

    def _select_format(self, requested: dict[str, Any] | None) -> dict[str, Any] | None:
        if requested is None or requested.get("type") not in _FORMAT_TYPES:
            return requested
        hashes = self.rejected_format_hashes
        is_rejected = bool(hashes) and _hash_format(requested) in hashes
        if _FORMAT_TYPES.index(requested["type"]) >= self.best_format_index and not is_rejected:
            return requested
        if requested["type"] == "json_object":
            return None
        is_array = requested["json_schema"].get("schema", {}).get("type") == "array"
        return None if is_array else self._select_format({"type": "json_object"})


def _hash_format(response_format: dict[str, Any]) -> int:
    return hash(json.dumps(response_format))
