"""Fills a JSON Schema with plausible values from a text, by the names of its fields."""

import json
import math
import re
from contextlib import suppress
from typing import Any

from rillet.local.demo.conversation import EMAIL, get_message_text
from rillet.local.reply import Json

_NUMBER = r"(?<![\w.-])\d{1,3}(?:,\d{3})+(?:\.\d+)?|(?<![A-Za-z_\d.-])\d{1,15}(?:\.\d+)?(?![\d-])"
_NAMES = r"[A-Z][\w'’]+(?: [A-Z][\w'’]+)+|(?<=[a-z,] )[A-Z][a-z]+"
_QUOTED = r"[\"“《「]([^\"”》」\n]+)"
# Patterns of field names, each with patterns for its value. The first match applies.
_TEXTS = {
    "mail|^to$|邮箱": [EMAIL.pattern],
    "phone|mobile|电话|手机": [r"<PHONE_\w+>|\+?\d[\d ()-]{6,}\d"],
    "date|due|日期": [r"\d{4}-\d\d-\d\d|\d{4}年\d+月\d+日|\d\d? [A-Z][a-z]+(?: \d{4})?"],
    "url|uri|link|site": [r"https?://\S+"],
    "currency": [r"\b(?:USD|EUR|GBP|CNY|JPY)\b|[$€£¥]"],
    r"id$|order|invoice|sku|number|code": [r"\b[A-Z]+-?\d[\w-]*", r"\d{3,}"],
    "city|place|location|country|城市": [r"\b(?:in|to|from) ([A-Z]\w+(?: [A-Z]\w+)?)"],
    "company|employer|vendor|公司": [r"\b(?:at|from) ([A-Z]\w+(?: [A-Z]\w+)*)"],
    "title|product|movie|film|book|标题": [_QUOTED, _NAMES],
    "name|author|customer|person|姓名": [r"(?:我叫|我是)(\w{2,3})", _NAMES, _QUOTED],
}
_NUMBERS = {
    "rating|score|stars|评分": rf"({_NUMBER})\s*(?:/|out of|stars?|分|星)",
    "price|total|amount|价|金额": rf"[$€£¥]\s*({_NUMBER})|({_NUMBER})\s*(?:元|USD|EUR|dollars)",
    "^age|年龄": rf"({_NUMBER})[ -]*(?:years?|岁)",
    "year|年份": r"(?<!\d)((?:19|20)\d\d)(?!\d)",
}
_FORMATS = {
    "date": "2030-01-01",
    "date-time": "2030-01-01T00:00:00Z",
    "email": "someone@example.com",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}
_NEGATIVE_WORDS = r"\b(bad|poor|awful|terrible|hate\w*|broke\w*|disappoint\w*|worst)\b|差|失望|坏"
_FREE_FORM = {"properties": {"title": {}, "points": {"type": "array"}}}
_MAX_DEPTH = 6


def find_requested_schema(request: Json) -> Json | None:
    """Return the schema in `response_format` or an instruction, or None if there is none."""
    response_format = request.get("response_format") or {}
    if response_format.get("type") == "json_schema":
        return dict(response_format["json_schema"].get("schema", {}))
    for message in request["messages"]:
        text = get_message_text(message)
        is_instruction = message["role"] in ("system", "developer") or (
            message is request["messages"][-1] and message["role"] == "user"
        )
        if is_instruction and (start := re.search(r'(?is)json.*?(\{\s*")', text[:5000])):
            with suppress(ValueError, RecursionError):
                schema: Json = json.JSONDecoder().raw_decode(text, start.start(1))[0]
                if schema.keys() & {"properties", "$defs", "$ref", "items"}:
                    return schema
    return _FREE_FORM if response_format.get("type") == "json_object" else None


def generate_value(schema: Json, text: str) -> Any:
    return _ValueGenerator(schema, text).generate({"type": "object"} | schema, "", 0, 0)


class _ValueGenerator:
    def __init__(self, root: Json, text: str) -> None:
        self._root = root
        self._text = text
        parts = re.split(r"(?<=[.!?])\s+|[。！？\n]", text)
        self._sentences = [piece.strip() for piece in parts if piece.strip()] or ["unknown"]

    def generate(self, schema: Any, name: str, index: int, depth: int) -> Any:
        """`index` is the position in the enclosing list, so that its items differ."""
        schema = self._resolve_reference(schema)
        if depth > 2 * _MAX_DEPTH:
            return None
        if "const" in schema:
            return schema["const"]
        if options := schema.get("enum"):
            return self._select_option(options)
        if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            ordered = sorted(
                branches, key=lambda item: self._resolve_reference(item).get("type") == "null"
            )
            return self.generate(ordered[0 if depth < _MAX_DEPTH else -1], name, index, depth + 1)
        json_type = schema.get("type", "object" if "properties" in schema else "string")
        match (
            min(json_type, key=lambda item: item == "null")
            if isinstance(json_type, list)
            else json_type
        ):
            case "object":
                fields = schema.get("properties", {}).items()
                return {key: self.generate(field, key, index, depth + 1) for key, field in fields}
            case "array":
                return self._generate_array(schema, name, depth)
            case "integer":
                return int(self._generate_number(schema, name, index))
            case "number":
                return self._generate_number(schema, name, index)
            case "boolean":
                return not re.search(_NEGATIVE_WORDS, self._text, re.IGNORECASE)
            case "null":
                return None
        return self._generate_string(schema, name, index)

    def _resolve_reference(self, schema: Any) -> Json:
        if not isinstance(schema, dict):
            return {}
        target: Any = self._root if "$ref" in schema else schema
        for step in schema.get("$ref", "").split("/")[1:]:
            target = target.get(step, {})
        return dict(target)

    def _generate_array(self, schema: Json, name: str, depth: int) -> list[Any]:
        max_count = min(schema.get("maxItems", 3), 3, len(self._sentences)) if depth < 4 else 0
        count = max(max_count, schema.get("minItems", 0))
        item_schema = schema.get("items", {})
        if self._resolve_reference(item_schema) == {"type": "string"} and (
            listed := self._find_labelled_value(name)
        ):
            return re.split(r"\s*(?:[,，、]|\band\b)\s*", listed)[: schema.get("maxItems")]
        items = [self.generate(item_schema, name, index, depth + 1) for index in range(count)]
        distinct = [item for i, item in enumerate(items) if item not in items[:i]]
        return distinct if len(distinct) >= schema.get("minItems", 0) else items

    def _select_option(self, options: list[Any]) -> Any:
        sentiment = (
            "negative" if re.search(_NEGATIVE_WORDS, self._text, re.IGNORECASE) else "positive"
        )
        searched_text = f"{self._text} {sentiment}".casefold()
        return next((item for item in options if str(item).casefold() in searched_text), options[0])

    def _generate_number(self, schema: Json, name: str, index: int) -> float:
        low = schema.get("minimum", schema.get("exclusiveMinimum", -math.inf) + 1)
        high = schema.get("maximum", schema.get("exclusiveMaximum", math.inf) - 1)
        hinted = [item for names, item in _NUMBERS.items() if re.search(names, name, re.IGNORECASE)]
        candidates = _find_matches([_NUMBER], self._find_labelled_value(name)) or _find_matches(
            [*hinted, _NUMBER], self._text
        )
        in_range = [
            item
            for item in (float(item.replace(",", "")) for item in candidates)
            if low <= item <= high
        ]
        number: float = in_range[index % len(in_range)] if in_range else max(low, min(1, high))
        return int(number) if number == int(number) else number

    def _generate_string(self, schema: Json, name: str, index: int) -> str:
        string_format = schema.get("format", "")
        hints = (
            item
            for names, item in _TEXTS.items()
            if re.search(names, string_format or name, re.IGNORECASE)
        )
        candidates = _find_matches(next(hints, []), self._text)
        if string_format in _FORMATS:
            usable = [
                item
                for item in candidates
                if string_format != "date-time" and item.isascii() and " " not in item
            ]
            return next((item for item in usable if "<" not in item), _FORMATS[string_format])
        candidates = (
            [item for item in [self._find_labelled_value(name)] if item]
            or candidates
            or self._sentences
        )
        text = candidates[index % len(candidates)][: schema.get("maxLength", 200)]
        return text.ljust(schema.get("minLength", 0), ".")

    def _find_labelled_value(self, name: str) -> str:
        """Return the value after `name:` in the text, or in JSON within it."""
        label = re.escape(name).replace("_", "[ _]")
        end = r'[\n;；。}]|\.\s|,\s*"?\w+"?[:=]|\.?$'
        pattern = rf'(?i)(?<!\w){label}"?\s*[:：=]\s*(?:"([^"]+)|(.+?)(?:{end}))'
        return next(iter(_find_matches([pattern], self._text)), "") if name else ""


def _find_matches(patterns: list[str], text: str) -> list[str]:
    """Return the matches of the first pattern that has any: the last group, if it has groups."""
    for pattern in patterns:
        if candidates := [item[item.lastindex or 0].strip() for item in re.finditer(pattern, text)]:
            return candidates
    return []
