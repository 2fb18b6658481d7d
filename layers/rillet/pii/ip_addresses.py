"""IPv4 and IPv6 addresses."""

import ipaddress
import re
from collections.abc import Iterator

from rillet.pii.recognizer import Confidence, EntityMatch, get_preceding_text

_OCTET = r"(?:25[0-5]|2[0-4][0-9]|[01]?[0-9]?[0-9])"
_PREFILTER = re.compile(r"\.[0-9]{1,3}\.[0-9]|:[0-9a-fA-F]{0,4}:")
_IP = re.compile(
    rf"(?=[0-9a-f:])(?:(?<![0-9])(?<![0-9]\.)(?P<v4>{_OCTET}(?:\.{_OCTET}){{3}})(?!\.?[0-9])"
    r"|(?:(?<![0-9a-z])|(?<=\.com|\.org|\.net|\.edu))"  # It may follow an email address.
    r"(?:[23f][0-9a-f]{3}|::ffff)(?:::?[0-9a-f]{1,4}){0,7}"
    r"(?:(?:\.[0-9]{1,3}){3}|::)?(?![0-9a-z])"
    # Outside the allocated ranges. A MAC address or a fingerprint has groups of two digits.
    r"|(?<![0-9a-z:])(?!(?:[0-9a-f]{2}:){7})"
    r"(?P<unallocated>[0-9a-f]{1,4}(?::[0-9a-f]{1,4}){7})(?!:?[0-9a-z]))",
    re.I | re.A,
)
_VERSION_LABEL = re.compile(
    r"(?:(?:version|(?<![a-z])ver|build|release|firmware|section|版本号?)(?:\W|is|是|为){0,6}"
    r"|(?<![a-z])v|[=~]=|(?:chrome|safari|firefox|edg)/)\Z",
    re.I | re.A,
)
_ADDRESS_LABEL = re.compile(
    r"(?:(?:(?<![a-z])ip(?:v[46])?|address|addr|host|server|client|dns|gateway|服务器|主机|地址)"
    r"(?:[\W_]|is|是|为){0,6}|://)\Z",
    re.I | re.A,
)
_OTHER_FORMAT = re.compile(
    r"(?!10\.)[0-9]{1,2}\.[12]?[0-9]\."  # A version
    r"|(?<=[A-Za-z][_-])[0-9]+\.|[0-9.]{7,15}\.[a-z]"  # A version in a file name
    r"|[0-9.]{1,11}\.0[0-9]"  # An amount with thousands separators
    r"|(?!192\.168\.)[0-9]+(?:\.[0-9]{3}){3}"  # The same, unless it is in the private range
    r"|(?<=\[)[0-9]+::[0-9]*\]"  # A slice
)


def find_ip_addresses(text: str, start: int, json_key: str) -> Iterator[EntityMatch]:
    if not _PREFILTER.search(text, start):
        return
    while match := _IP.search(text, start):
        context = get_preceding_text(text, match.start(), json_key)
        if _VERSION_LABEL.search(context) if match["v4"] else not _is_ipv6(match[0]):
            start = match.start() + 1
            continue
        is_unusual = match["unallocated"] or _OTHER_FORMAT.match(text, match.start())
        confidence = Confidence.from_evidence(not is_unusual or _ADDRESS_LABEL.search(context))
        yield EntityMatch("ip", *match.span(), confidence)
        start = match.end()


def _is_ipv6(candidate: str) -> bool:
    try:
        return not candidate.replace(":", "").isalpha() and bool(ipaddress.IPv6Address(candidate))
    except ValueError:
        return False
