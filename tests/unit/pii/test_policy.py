import pytest

from rillet.errors import SetupError
from rillet.pii import Privacy, Shield


def test_empty_policy_protects_nothing():
    privacy = Privacy()
    assert Shield(privacy, b"key", {}).protect("mei@example.com", "input") == "mei@example.com"
    assert (privacy.instructions, privacy.tool_names) == ("", set())


def test_policy_exposes_tool_names_and_instructions():
    privacy = Privacy(phone="tokenize", reveal_to={"send_text": "phone"})
    assert privacy.tool_names == {"send_text"}
    assert "<PHONE_1a2b3c>" in privacy.instructions


@pytest.mark.parametrize(
    ("policy", "fix"),
    [
        ({"emails": "mask"}, "Did you mean 'email'"),
        ({"passport": "mask"}, "Declare your own in `detectors`"),
        ({"email": "tokenise"}, "Did you mean 'tokenize'"),
        ({"email": True}, "redact, mask, hash, block, tokenize, allow"),
        ({"email": {"tools": "mask"}}, "Did you mean 'tool'"),
        ({"email": {"input": "mask"}}, "no strategy for tool or output"),
        ({"email": "mask", "reveal_to": {"send": ["email"]}}, 'Set email="tokenize"'),
        ({"email": "tokenize", "reveal_to": {"send": ["mail"]}}, "Did you mean 'email'"),
        ({"email": "tokenize", "reveal_to": {"send": True}}, "list of types"),
        ({"email": "tokenize", "reveal_to": {print: ["email"]}}, "a tool's name"),
        ({"email": "tokenize", "reveal_to": ["send"]}, "reveal_to is a dict"),
        ({"detectors": {"badge": r"B\d+"}}, 'Add badge="redact"'),
        ({"detectors": {"My Badge": r"B\d+"}}, "rename the detector"),
        ({"detectors": {"email": "@"}, "email": "mask"}, "rename the detector"),
        ({"detectors": {"badge": "B("}, "badge": "mask"}, "fix the pattern"),
        ({"detectors": {"badge": r"\d*"}, "badge": "mask"}, "matches empty text"),
        ({"detectors": {"badge": str.isdigit}, "badge": "mask"}, "check=function"),
        ({"phone": "mask", "phone_regions": ["UK"]}, "such as US, GB"),
    ],
)
def test_invalid_policy_error_states_the_fix(policy, fix):
    with pytest.raises(SetupError) as error_info:
        Privacy(**policy)
    assert fix in str(error_info.value)
