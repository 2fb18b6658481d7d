"""Deterministic embeddings for the scripted model. Texts that share words are similar."""

import base64
import hashlib
import json
import math
import re
import struct
from typing import Any

from rillet.local.reply import Json

_DIMENSIONS_BY_MODEL = {"text-embedding-3-large": 3072}
_DEFAULT_DIMENSIONS = 1536
_MAX_DIMENSIONS = 4096
_TERM = re.compile(r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]+")  # Chinese has no word separators.


def embed_text(text: str, dims: int) -> list[float]:
    """Return a unit vector of hashed term counts."""
    counts = [0] * dims
    for term in _TERM.findall(text.casefold()) or [""]:
        counts[int.from_bytes(hashlib.sha256(term.encode()).digest()[:4]) % dims] += 1
    norm = math.hypot(*counts)
    return [count / norm for count in counts]


def answer_embeddings_request(content: bytes) -> tuple[int, Json]:
    """Return the status and body of the response to `POST /v1/embeddings`."""
    try:
        request = json.loads(content)
        model, texts = request["model"], _parse_input(request["input"])
        dims = request.get("dimensions", _DIMENSIONS_BY_MODEL.get(model, _DEFAULT_DIMENSIONS))
        if type(dims) is not int or not 1 <= dims <= _MAX_DIMENSIONS:
            raise ValueError
    except ValueError, LookupError, TypeError:
        message = (
            "The body must be JSON with `model`, a non-empty `input` and, optionally, "
            f"`dimensions` from 1 to {_MAX_DIMENSIONS}."
        )
        return 400, {"error": {"message": message, "type": "invalid_request_error", "code": None}}

    def encode_vector(vector: list[float]) -> str | list[float]:
        if request.get("encoding_format") != "base64":
            return vector
        return base64.b64encode(struct.pack(f"<{dims}f", *vector)).decode()

    data = [
        {"object": "embedding", "index": index, "embedding": encode_vector(embed_text(text, dims))}
        for index, text in enumerate(texts)
    ]
    token_count = sum(len(_TERM.findall(text)) for text in texts)
    usage = {"prompt_tokens": token_count, "total_tokens": token_count}
    return 200, {"object": "list", "model": model, "data": data, "usage": usage}


def _parse_input(value: Any) -> list[str]:
    """The API takes a string, a list of token ids, or a list of either."""
    match value:
        case str() | [int(), *_]:
            return _parse_input([value])
        case [_, *_] if all(item and isinstance(item, str | list) for item in value):
            return [item if isinstance(item, str) else " ".join(map(str, item)) for item in value]
    raise ValueError
