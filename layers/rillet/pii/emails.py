"""Email addresses."""

import re
from collections.abc import Iterator

from rillet.pii.api_keys import VENDOR_KEY
from rillet.pii.recognizer import Confidence, EntityMatch, get_preceding_text

# Latin, Greek and Cyrillic. Scripts without word separators would extend the match.
LETTER = r"A-Za-zÀ-ÖØ-öø-ɏ\u0300-\u052f\u1e00-\u1eff"
_LOCAL_REVERSED = re.compile(rf"( ?)((?:[{LETTER}0-9_%+'’-]|\.(?!\.\.))*[{LETTER}0-9])")
# A Chinese input method emits U+3002 for a dot, but U+3002 also ends a sentence.
_DOT = r"(?:\.|。(?=(?:com|cn|net|org|edu)(?![A-Za-z])))"
_DOMAIN = re.compile(
    rf"@(?P<space> ?)(?:[{LETTER}0-9][{LETTER}0-9-]{{0,62}}+{_DOT}){{1,8}}"
    rf"(?P<tld>xn--[a-z0-9-]{{2,59}}|[{LETTER}]{{2,24}})"
)
_FILE_EXTENSION = re.compile(r"png|jpe?g|gif|svg|webp|avif|js|css|json", re.I)
_MAJOR_TLD = r"com|org|net|edu|gov"
_MAJOR_SUFFIX = re.compile(rf"\.(?:{_MAJOR_TLD}|co(?=\.))(?:\.(?:cn|uk|au|br|jp|hk|tw))?", re.I)
# Country codes, except the extensions of source files and archives, and the frequent generic TLDs.
_COMMON_TLD = re.compile(
    rf"{_MAJOR_TLD}|(?!gz|xz|ts|py|rb|md)[a-z]{{2}}|mil|int|info|biz|name|pro|app|dev|xyz|top|vip"
    r"|online|site|shop|store|tech|cloud|email|mail|club|blog|live|life|work|world|agency|studio"
    r"|design|digital|media|group|company|law|health|bank|asia|example|test|invalid|local|internal"
    r"|xn--.*|.*[^\x00-\x7f].*",
    re.I,
)
_NEXT_ADDRESS = re.compile(rf"[{LETTER}0-9._%+-]{{0,64}}@[{LETTER}0-9]")
_EMAIL_LABEL = re.compile(
    r"(?:mail(?:to)?|\bto|\bb?cc|\bfrom|邮箱)(?:[\W_]|is|address|是){0,8}\Z", re.I
)
# A login on a host has the format of an address: "ssh user@host", "https://user:password@host".
_LOGIN_PREFIX = re.compile(r"(?:://(?:[^\s/@:]*:)?|\b(?:ssh|scp|sftp) (?:-\w \S+ )?)\Z")
_REMOTE_PATH = re.compile(r":[A-Za-z0-9_.-]{0,64}(?:[/~]|\.git)")
# Words that precede a mention or a site: "follow us @example.com".
_PROSE_WORD = re.compile(r".|me|us|at|on|to|in|is|or|and|the|you|him|her|them|from|with|via", re.I)


def find_emails(text: str, start: int, json_key: str) -> Iterator[EntityMatch]:
    # Anchored at the @, since a search from each letter would be quadratic.
    for domain in _DOMAIN.finditer(text, start):
        at_offset = domain.start()
        local_part = _LOCAL_REVERSED.match(text[max(start, at_offset - 128) : at_offset][::-1])
        if not local_part or _FILE_EXTENSION.fullmatch(domain["tld"]):
            continue
        begin, end = at_offset - local_part.end(), _find_domain_end(text, domain)
        user = local_part[2][::-1]
        has_common_tld = end < domain.end() or _COMMON_TLD.fullmatch(domain["tld"])
        context = get_preceding_text(text, begin, json_key)
        if local_part[1] or domain["space"]:
            if not has_common_tld or _PROSE_WORD.fullmatch(user):
                continue
            is_confident = False
        elif _LOGIN_PREFIX.search(context) or _REMOTE_PATH.match(text, end):
            if user == "git":  # The extent keeps a stream from restarting inside the login.
                yield EntityMatch("email", begin, begin, extent=(begin, end))
                start = end
                continue
            is_confident = False
        else:
            is_matrix_product = domain[0].startswith("@self.")
            is_confident = bool(
                (has_common_tld and not is_matrix_product) or _EMAIL_LABEL.search(context)
            )
        extent = (begin, domain.end())
        yield EntityMatch("email", begin, end, Confidence.from_evidence(is_confident), extent)
        start = end


def _find_domain_end(text: str, domain: re.Match[str]) -> int:
    """Return the end of `domain`, without the start of an address or key that directly follows."""
    suffix = _MAJOR_SUFFIX.search(text, domain.start(), domain.end())
    end = suffix.end() if suffix else domain.start("tld") + 2
    if VENDOR_KEY.match(text, end) or _NEXT_ADDRESS.match(text, end if suffix else domain.end()):
        return end if suffix or text[domain.end()] == "@" else domain.end()
    return domain.end()
