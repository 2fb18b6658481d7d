import json
from importlib import metadata

import pytest
from packaging.requirements import Requirement
from typer.testing import CliRunner

from rillet.cli import app
from rillet.errors import SetupError
from rillet.local.scaffold import write_project
from rillet.local.version_pin import PIN_FILE_NAME, VersionPin, verify_pin

COMMIT = "a" * 40
WHEEL = {"url": "file:///dist/rillet-0.2.0-py3-none-any.whl", "archive_info": {}}
DIRECTORY = {"url": "file:///src/my%20rillet", "dir_info": {"editable": True}}


def build_git_origin(url="https://git.example/rillet.git", commit=COMMIT):
    return {"url": url, "vcs_info": {"vcs": "git", "commit_id": commit, "requested_revision": "v1"}}


@pytest.fixture
def read_installation(tmp_path):
    """Write a distribution's metadata as an installer does, and return its pin."""

    def read_installation(origin, version="0.2.0", file_hash="abc"):
        directory = tmp_path / "rillet.dist-info"
        for path in (directory, tmp_path / "rillet"):
            path.mkdir(exist_ok=True)
        (tmp_path / "rillet/cli.py").touch()
        (directory / "METADATA").write_text(f"Name: rillet\nVersion: {version}\n")
        (directory / "RECORD").write_text(f"rillet/cli.py,sha256={file_hash},0\n")
        (directory / "direct_url.json").write_text(json.dumps(origin) if origin else "")
        return VersionPin.from_distribution(metadata.PathDistribution(directory))

    return read_installation


@pytest.mark.parametrize(
    ("origin", "expected_url"),
    [
        (build_git_origin(), f"git+https://git.example/rillet.git@{COMMIT}"),
        (build_git_origin("https://s3cret@git.example/r"), f"git+https://git.example/r@{COMMIT}"),
        (build_git_origin("https://a:s3cret@@h.example/r"), f"git+https://h.example/r@{COMMIT}"),
        (build_git_origin("ssh://git:s3cret@h.example/r"), f"git+ssh://git@h.example/r@{COMMIT}"),
        (
            build_git_origin("file:///r") | {"subdirectory": "x"},
            f"git+file:///r@{COMMIT}#subdirectory=x",
        ),
        ({"url": "https://files.example/r.whl?signature=s3cret"}, "https://files.example/r.whl"),
        (WHEEL, WHEEL["url"]),
        (DIRECTORY, DIRECTORY["url"]),
        (None, None),
    ],
)
def test_pin_has_url_without_credentials(read_installation, tmp_path, origin, expected_url):
    pin = read_installation(origin)
    text = pin.format_file()
    (tmp_path / PIN_FILE_NAME).write_text(text, "utf-8-sig", newline="\r\n")

    urls = [Requirement(line).url for line in text.splitlines() if not line.startswith("#")]
    assert urls == ([expected_url] if expected_url else [])
    assert "s3cret" not in text
    assert VersionPin.from_file(tmp_path / PIN_FILE_NAME) == pin


@pytest.mark.parametrize(
    ("pinned", "installed", "is_match"),
    [
        (build_git_origin(), {"origin": build_git_origin("ssh://git@mirror.example/r")}, True),
        (build_git_origin(), {"origin": build_git_origin(commit="b" * 40)}, False),
        (build_git_origin(), {"origin": DIRECTORY}, False),
        (WHEEL, {"origin": {"url": "file:///elsewhere/rillet.whl"}}, True),
        (WHEEL, {"origin": None}, True),
        (WHEEL, {"origin": WHEEL, "file_hash": "rebuilt"}, False),
        (DIRECTORY, {"origin": DIRECTORY, "file_hash": "edited"}, True),
        (DIRECTORY, {"origin": DIRECTORY, "version": "0.3.0"}, False),
        (DIRECTORY, {"origin": {"url": "file:///src/other"}}, False),
    ],
)
def test_only_the_pinned_revision_matches(read_installation, tmp_path, pinned, installed, is_match):
    path = tmp_path / PIN_FILE_NAME
    path.write_text(read_installation(pinned).format_file())
    if is_match:
        verify_pin(path, read_installation(**installed))
    else:
        with pytest.raises(SetupError, match=r"pins Rillet 0\.2\.0 .* is installed.*rillet pin"):
            verify_pin(path, read_installation(**installed))


def test_pin_command_restores_the_pin_of_a_new_project(tmp_path, monkeypatch):
    write_project(tmp_path)
    path = tmp_path / PIN_FILE_NAME
    assert VersionPin.from_file(path) == VersionPin.from_installed()
    assert (tmp_path / ".python-version").read_text().strip() == "3.14"
    path.write_text("rillet\n")
    with pytest.raises(SetupError, match="rillet pin"):
        verify_pin(path, VersionPin.from_installed())

    monkeypatch.chdir(tmp_path)
    assert CliRunner().invoke(app, ["pin"]).exit_code == 0
    assert VersionPin.from_file(path) == VersionPin.from_installed()
