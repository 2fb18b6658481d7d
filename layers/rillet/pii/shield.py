"""The public interface for applying a policy to one thread's data."""

from collections.abc import Container
from typing import Any, cast

from rillet.pii.detokenization import find_placeholder_types, restore_value
from rillet.pii.json_transform import transform_strings
from rillet.pii.policy import Direction, Privacy
from rillet.pii.redactor import Redactor
from rillet.pii.stream import StreamFilter
from rillet.pii.vault import TokenVault


class Shield:
    """`vault` holds the thread's stored entries; `unsaved` holds those that this shield added."""

    def __init__(self, privacy: Privacy, key: bytes, vault: dict[str, str]) -> None:
        self.privacy = privacy
        self.vault = vault
        self._tokens = TokenVault(key, vault)
        self._redactor = Redactor(privacy, self._tokens)
        self.unsaved = self._tokens.unsaved

    def protect(self, text: str, direction: Direction) -> str:
        """Apply the policy, or raise `BlockedDataError` and leave the vault unchanged."""
        rules = self.privacy.get_rules(direction)
        # Output must equal its stream, and a stream is known to be JSON only at its end.
        if direction == "output":
            return self._redactor.redact_stream_text(text, rules)
        return cast(str, self._redactor.redact_value(text, rules))

    def protect_json(self, value: Any, direction: Direction) -> Any:
        """Protect strings, keys and numbers at any depth. A protected number becomes a string."""
        return self._redactor.redact_value(value, self.privacy.get_rules(direction))

    def protect_for_model(self, value: Any, direction: Direction | None = None) -> Any:
        """Protect text or JSON of any age that is about to be sent to a model.

        `direction` is where `value` came from. Without it, each entity type gets the first of its
        input, tool and output strategies that is not `allow`. Stored text must not make a thread
        unusable, so `block` and a detector timeout redact and do not raise.
        """
        return self._redactor.redact_value(value, self.privacy.get_model_rules(direction))

    def retokenize(self, value: Any, direction: Direction) -> Any:
        """Protect text or JSON that was revealed, whether or not its values are detected again."""

        def replace_values(text: str) -> str:
            parts = self._redactor.patterns.replacement.split(text)
            parts[::2] = map(self._tokens.replace_values, parts[::2])
            return "".join(parts)

        if self.vault:
            value = transform_strings(value, replace_values)
        return self.protect_json(value, direction)

    def reveal(self, text: str) -> str:
        """Detokenize for the thread's owner or an approver. Unknown placeholders remain."""
        return self._detokenize(text, None) if self.vault else text

    def reveal_json(self, value: Any) -> Any:
        """Like `reveal`, at any depth. A string that contains JSON remains valid JSON."""
        return transform_strings(value, self.reveal) if self.vault else value

    def reveal_for(self, tool_name: str, value: Any) -> Any:
        """Detokenize ambiguous values, and the entity types that `reveal_to` permits the tool."""
        if not self.vault:
            return value
        entity_types = self.privacy.get_revealed_types(tool_name)
        return transform_strings(value, lambda text: self._detokenize(text, entity_types))

    def find_withheld(self, tool: str, value: Any) -> list[str]:
        """Return the sorted entity types of the placeholders that `reveal_for` leaves in `value`.

        These include placeholders that are malformed or that the vault does not contain.
        """
        patterns = self._redactor.patterns
        revealed_types = self.privacy.get_revealed_types(tool)
        withheld: set[str] = set()

        def collect_types(text: str) -> str:
            remainder = patterns.placeholder.sub(
                lambda match: (
                    "\n" if restore_value(match, self._tokens, revealed_types) else match[0]
                ),
                text,
            )
            withheld.update(
                find_placeholder_types(remainder, self._tokens, patterns.placeholder_types)
            )
            return text

        if patterns.placeholder_types:
            transform_strings(value, collect_types)
        return sorted(withheld)

    def stream(self) -> StreamFilter:
        return StreamFilter(self._redactor)

    def _detokenize(self, text: str, entity_types: Container[str] | None) -> str:
        return self._redactor.patterns.placeholder.sub(
            lambda match: restore_value(match, self._tokens, entity_types) or match[0], text
        )
