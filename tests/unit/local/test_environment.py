import pytest
from hypothesis import given
from hypothesis import strategies as st

from rillet.errors import SetupError
from rillet.local.env_file import read_env_file
from rillet.local.environment import read_user_settings


@pytest.mark.parametrize(
    "content",
    [
        b"A=sk-1$x\nB=two words\n",
        b"\xef\xbb\xbfA=sk-1$x\r\nB=two words",
        b"A=sk-1$x\rB=two words\r",
        b"\n# caf\xe9\n  export A = 'sk-1$x'  \n\nB=\"two words\" # why\n",
        b"A=old\nA=sk-1$x\t\nB=two words\xc2\xa0\n",
    ],
)
def test_dotenv_formatting_does_not_change_values(tmp_path, content):
    (tmp_path / ".env").write_bytes(content)
    assert read_env_file(tmp_path / ".env") == {"A": "sk-1$x", "B": "two words"}


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("A=sk-1".encode("utf-16"), "Save it as UTF-8"),
        (b"B=1\n\nA=sk-1\xe9", "Line 3 .* UTF-8"),
        (b"B=1\n\nA: sk-1", "Line 3 .* NAME=value"),
        (b"B=1\nA=x${sk-1}y", "Line 2 .* undefined variable.* single quotes"),
        (b"sk-1", "Line 1 .* NAME=value"),
        (b'A="sk-1', "Line 1 .* NAME=value"),
        ("A＝sk-1".encode(), "Line 1 .* NAME=value"),
        ("A=“sk-1”".encode(), "Line 1 .* curly quotes"),
    ],
)
def test_invalid_dotenv_error_omits_the_value(tmp_path, content, expected_message):
    (tmp_path / ".env").write_bytes(content)
    with pytest.raises(SetupError, match=expected_message) as error:
        read_env_file(tmp_path / ".env")
    assert "sk-1" not in str(error.value)


def test_environment_overrides_dotenv_unless_empty(tmp_path, monkeypatch):
    (tmp_path / ".env").write_text("RILLET_MODEL=saved\nOPENAI_API_KEY=\nRILLET_TABLE=saved\n")
    monkeypatch.setenv("RILLET_MODEL", "exported")
    monkeypatch.setenv("RILLET_TABLE", "")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    settings = read_user_settings(tmp_path)
    assert (settings["RILLET_MODEL"], settings["RILLET_TABLE"]) == ("exported", "saved")
    assert "OPENAI_API_KEY" not in settings


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("'a${b}c'", "a${b}c"),
        ("'${FIRST}' # it's literal", "${FIRST}"),
        (r"'\\server\new'", r"\\server\new"),
        (r"'it\'s'", "it's"),
        ("'two\n${lines}'", "two\n${lines}"),
        ('"a${FIRST}c"', "a${x}c"),
        ("${EXPORTED}/v1", "from-shell/v1"),
        ("${UNDEFINED:-default}", "default"),
        ("a='${FIRST}'", "a='${x}'"),
        ("pa$$word$FIRST#1", "pa$$word$FIRST#1"),
        ("0123", "0123"),
    ],
)
def test_dotenv_expands_references_except_in_single_quotes(tmp_path, monkeypatch, source, expected):
    monkeypatch.setenv("EXPORTED", "from-shell")
    (tmp_path / ".env").write_text(f"FIRST='${{x}}'\nKEY={source}\n")
    assert read_env_file(tmp_path / ".env")["KEY"] == expected


@given(st.text('ab ${}:-#="\\\n北').filter(lambda text: not text.endswith("\\")))
def test_single_quoted_value_is_unchanged(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "quoted.env"
    path.write_text(f"KEY='{value}'\nNEXT=1\n", "utf-8")
    assert read_env_file(path) == {"KEY": value, "NEXT": "1"}


def test_exported_provider_settings_are_passed(tmp_path, monkeypatch):
    exported = {
        "ANTHROPIC_API_KEY": "a",
        "ANTHROPIC_BASE_URL": "b",
        "AWS_BEARER_TOKEN_BEDROCK": "c",
    }
    for name, value in exported.items():
        monkeypatch.setenv(name, value)
    assert exported.items() <= read_user_settings(tmp_path).items()
