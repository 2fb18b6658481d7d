"""API keys: the formats of known vendors, and random tokens that follow a label."""

import re
from collections.abc import Iterator

from rillet.pii.recognizer import Confidence, EntityMatch, get_preceding_text

_VENDOR_KEYS = (
    r"sk-(?=[\w-]{0,200}?[A-Z0-9])[\w-]{20,}",  # OpenAI, Anthropic, DeepSeek, OpenRouter
    r"(?:[sr]k_(?:live|test)|whsec)_[A-Za-z0-9]{16,}",  # Stripe
    r"(?:AKIA|ASIA)[A-Z0-9]{16}(?![A-Za-z0-9])",  # AWS
    r"(?:ABSK|bedrock-api-key-)[A-Za-z0-9+/]{40,}={0,2}",  # Bedrock
    r"LTAI[A-Za-z0-9]{12,}|AKID[A-Za-z0-9]{28,}",  # Alibaba Cloud, Tencent Cloud
    r"AIza[\w-]{30,}|(?:ya29\.|GOCSPX-)[\w-]{20,}",  # Google
    r"gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,}|glpat-[\w-]{20,}",
    r"(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{16,}",  # Slack
    r"(?:hf|gsk|npm|r8|shpat|dop_v1)_[A-Za-z0-9]{30,}|lsv2_[a-z]{2}_\w{30,}",
    r"(?:xai|pplx|tvly|nvapi|pypi)-(?=[\w-]{0,200}?[A-Z0-9])[\w-]{30,}",
    r"SG\.[\w-]{16,64}\.[\w-]{16,}|SK[0-9a-f]{32}",  # SendGrid, Twilio
    r"eyJ[\w-]{8,800}+\.eyJ[\w-]{8,}(?:\.[\w-]+)?",  # JSON Web Tokens
)
_PEM_BEGIN = "-----BEGIN "
_PEM = rf"{_PEM_BEGIN}[A-Z ]{{0,20}}PRIVATE KEY-----[\w+/=\s]*+(?:-----END [A-Z ]{{1,32}}-----)?"
PARTIAL_PEM = re.compile(
    rf"{_PEM_BEGIN}[A-Z ]{{0,32}}+(?:-----[\w+/=\s]*+-{{0,5}}+[A-Z ]{{0,36}}+)?-{{0,5}}\Z", re.A
)
VENDOR_KEY = re.compile("|".join((*_VENDOR_KEYS, _PEM)), re.A)
_PREFILTER = re.compile(rf"(?<![\w+/.-])[\w+/.-]{{16}}|{_PEM_BEGIN}", re.A)
# A key starts a word, or directly follows a number, an IP address or an email address.
_KEY = re.compile(
    r"(?=[\w-][\w+/.-]{9})(?:(?:(?<![A-Za-z0-9])|(?<=[0-9]{4}|\.[0-9]{3}|\.com|\.org|\.net|\.edu)"
    rf"|(?<=\.[0-9]{{2}}|\.cn)|(?<=\.[0-9]))(?P<vendor>{VENDOR_KEY.pattern})"
    r"|(?<![\w+/-])(?=[A-Za-z0-9][\w+/-]{19})(?=[\w+/-]{0,200}?[0-9]))",
    re.A,
)
_SECRET = re.compile(r"[\w+/-]+={0,2}", re.A)
_SECRET_LABEL = re.compile(
    r"(?:(?:api|access|secret|private)[ _-]?(?:key|token)|(?:auth|refresh|session)[ _-]?token"
    r"|secret|bearer|密钥)(?:[\s:=\"'`*]|is|是|为){1,8}\Z",
    re.I | re.A,
)
_SLUG = re.compile(r"[a-z]{2,5}(?:-[A-Za-z0-9]{1,15})+-?")
_WORD = re.compile(r"(?:[A-Z]?[a-z]{2,14}(?![a-z])|(?<![A-Z])[A-Z]{3,14}(?![A-Z]))")
_VOWEL = re.compile(r"[aeiouy]", re.I)
# In a random token, letters and digits alternate, or the case changes, far more often than this.
_MIN_WORD_SHARE = 0.7


def find_api_keys(text: str, start: int, json_key: str) -> Iterator[EntityMatch]:
    if not _PREFILTER.search(text[start:]):  # Sliced, since a key may start inside a token.
        return
    while match := _KEY.search(text, start):
        begin, end = match.span()
        confidence = None
        if match["vendor"]:
            confidence = _classify_vendor_key(match[0])
        elif _SECRET_LABEL.search(context := get_preceding_text(text, begin, json_key)):
            end = secret.end() if (secret := _SECRET.match(text, begin)) else end
            is_quoted = context.endswith(("'", '"')) or (begin == 0 and bool(json_key))
            confidence = _classify_secret(text[begin:end], is_quoted, text[end : end + 1])
        if end > begin:  # A rejected token is an empty match, so that no scan restarts inside it.
            value_end = end if confidence else begin
            confidence = confidence or Confidence.AMBIGUOUS
            yield EntityMatch("api_key", begin, value_end, confidence, (begin, end))
        start = max(end, begin + 1)


def _classify_vendor_key(key: str) -> Confidence | None:
    """A URL slug may begin like a key, but it has no long random segment."""
    if not _SLUG.fullmatch(key):
        return Confidence.CONFIDENT
    return None if _consists_of_words(key) else Confidence.from_evidence(not key.islower())


def _classify_secret(token: str, is_quoted: bool, next_character: str) -> Confidence | None:
    """In source code, a label is often followed by an identifier and not by the secret."""
    if next_character == "(" and token.isidentifier():
        return None
    if not _consists_of_words(token):
        return Confidence.CONFIDENT
    # Other words may be a passphrase, or a path.
    return None if "_" in token and token.isidentifier() and not is_quoted else Confidence.AMBIGUOUS


def _consists_of_words(token: str) -> bool:
    words = [word for word in _WORD.findall(token) if _VOWEL.search(word)]
    is_delimited = not (token.isalnum() and (token.islower() or token.isupper()))
    share = sum(map(len, words)) / sum(map(str.isalnum, token))
    return is_delimited and len(words) >= 3 and share >= _MIN_WORD_SHARE
