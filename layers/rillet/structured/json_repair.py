"""Finds the JSON in a model's text, and repairs its syntax where that is unambiguous."""

import re
from contextlib import suppress
from typing import Any

import jiter

from rillet.json_utils import check_serializable, parse_strict_json
from rillet.structured.schema import OutputValidationError

_DOCUMENT_OR_TAG = re.compile(
    r"""</?(?:think|thinking|thought)>
    | \{(?=\s*+(?:["'“}/]|[\w$]++\s*+[:：]))
    | \[(?=\s*+(?:[\[{"'\d\]-]|true|false|null))""",
    re.VERBOSE,
)
_TOKEN = re.compile(
    r"""\s*+(?:
      (?P<mark>[{}\[\],:，：])
    | (?P<string>"(?:[^"\\]++|\\.)*+" | '(?:[^'\\]++|\\.)*+' | “(?:[^”\\]++|\\.)*+”)
    | (?P<comment>//[^\n]*+\n | /\*.*?\*/)
    | (?P<open>["'“].*+ | /[/*].*+ | /\Z | [\w$.+-]++\s*+\Z)
    | (?P<word>[\w$.+-]++)(?P<key>(?=\s*+[:：]))?
    | (?P<stray>.)
    )""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPABLE = re.compile(r'\\.|["\x00-\x1f]', re.DOTALL)
_REPLACEMENTS = {"True": "true", "False": "false", "None": "null", "，": ",", "：": ":"}
_OPERAND = re.compile(r"//\s*[-+(.]*\d")
_SEPARATED_DIGITS = re.compile(r"(?<=\d，)\d")
_TYPE_BY_BRACKET = {"{": dict, "[": list}


class JsonRepairParser:
    """Reads a growing text once. A document is kept as a list of strict JSON tokens."""

    def __init__(self, root_types: tuple[type, ...]) -> None:
        self._root_types = root_types
        self._position = 0
        self._documents: list[list[str]] = []
        self._depth = 0
        self._open_string = ""
        self._in_reasoning = False
        self._has_unmatched_brace = False

    def parse_partial(self, text: str) -> Any:
        """Return the value so far, or `None`. Only a string may be incomplete in it."""
        self._scan_text(text)
        for tokens in self._get_candidates()[:1]:
            tail = self._open_string if tokens is self._documents[-1] else ""
            with suppress(ValueError):
                value = jiter.from_json(
                    (" ".join(tokens) + " " + tail).encode(),
                    partial_mode="trailing-strings",
                    allow_inf_nan=False,
                )
                check_serializable(value)
                return value
        return None

    def parse_complete(self, text: str) -> Any:
        """Return the one complete document in `text`, or raise `OutputValidationError`."""
        self._scan_text(text)
        if self._depth or self._in_reasoning:
            raise OutputValidationError(["the JSON is unfinished, or has an unescaped quote"])
        self._check_braces(text[self._position :])
        if self._has_unmatched_brace:
            raise OutputValidationError(["the braces do not match"])
        documents = {" ".join(tokens) for tokens in self._get_candidates()}
        if len(documents) != 1:
            type_name = "object" if dict in self._root_types else "array"
            raise OutputValidationError(
                [f"expected one JSON {type_name}, but found {len(documents)}"]
            )
        try:
            return parse_strict_json(documents.pop())
        except ValueError as error:
            reason = str(error).partition(" at line ")[0]
            raise OutputValidationError([f"the JSON is invalid: {reason}"]) from None

    def _get_candidates(self) -> list[list[str]]:
        return [
            tokens for tokens in self._documents if _TYPE_BY_BRACKET[tokens[0]] in self._root_types
        ]

    def _scan_text(self, text: str) -> None:
        while self._read_document(text) if self._depth else self._find_document(text):
            pass

    def _find_document(self, text: str) -> bool:
        match = _DOCUMENT_OR_TAG.search(text, self._position)
        if match is None:
            return False
        if match[0].startswith("</"):  # Some chat templates write the opening tag themselves.
            self._documents, self._in_reasoning, self._has_unmatched_brace = [], False, False
        elif match[0].startswith("<"):
            self._in_reasoning = True
        elif not self._in_reasoning:
            self._check_braces(text[self._position : match.start()])
            self._documents.append([match[0]])
            self._depth = 1
        self._position = match.end()
        return True

    def _check_braces(self, prose: str) -> None:
        """An unmatched brace means that a document is a fragment of a malformed one."""
        self._has_unmatched_brace |= prose.count("{") != prose.count("}")

    def _read_document(self, text: str) -> bool:
        tokens, self._open_string = self._documents[-1], ""
        while match := _TOKEN.match(text, self._position):
            token_type = match.lastgroup or ""
            token = match["word" if token_type == "key" else token_type]
            if token_type == "open":
                if token[0] in "\"'“":
                    self._open_string = _quote_string(token[1:])[:-1]
                break
            self._position = match.end()
            if token_type == "string":
                tokens.append(_quote_string(token[1:-1]))
            elif token_type == "key":
                tokens.append(f'"{token}"')
            elif token in ("}", "]"):
                if tokens[-1] == "," and tokens[-2] not in ("{", "["):
                    tokens.pop()
                tokens.append(token)
                self._depth -= 1
                if not self._depth:
                    return True
            elif _is_ambiguous(text, match, tokens[-1]):
                tokens.append("?")  # Invalid JSON, so the model is asked again.
            elif token_type != "comment":
                tokens.append(_REPLACEMENTS.get(token, token))
                self._depth += token in _TYPE_BY_BRACKET
        return False


def _is_ambiguous(text: str, match: re.Match[str], previous_token: str) -> bool:
    """`7 // 2` may be a division, and `1，299` may be one number."""
    if comment := match["comment"]:
        return previous_token[-1].isdigit() and bool(_OPERAND.match(comment))
    return bool(_SEPARATED_DIGITS.match(text, match.start()))


def _quote_string(body: str) -> str:
    return f'"{_ESCAPABLE.sub(_escape_character, body)}"'


def _escape_character(match: re.Match[str]) -> str:
    if len(match[0]) == 1:
        return f"\\u{ord(match[0]):04x}"
    return "'" if match[0] == "\\'" else match[0]
