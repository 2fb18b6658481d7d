"""A project's own requirements in a layer. Rillet's pins are omitted for speed."""

import pytest

from rillet.errors import SetupError
from rillet.local import layers
from rillet.local.build import size, target
from tests.e2e.deploy.commands import build_environment


@pytest.fixture
def build(tmp_path, monkeypatch):
    (tmp_path / "tool.txt").write_text("six==1.17.0\n")
    monkeypatch.setattr(layers, "PINS_DIRECTORY", tmp_path)
    monkeypatch.setenv("PATH", build_environment()["PATH"])

    def build(requirements=b""):
        (tmp_path / "extra.txt").write_bytes(requirements)
        layers.build_layer("tool", "arm64", [tmp_path / "extra.txt"], tmp_path / "layer")
        return tmp_path / "layer/python"

    return build


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_requirements_are_read_in_any_encoding(build, encoding):
    assert (build("# 我的\r\nJMESPath == 1.1.0 \r\n".encode(encoding)) / "jmespath").is_dir()


def test_requirement_that_contradicts_a_pin_fails_the_build(build):
    with pytest.raises(SetupError, match=r"must agree with .*tool\.txt"):
        build(b"six==1.16.0\n")


def test_layer_too_large_for_lambda_fails_the_build(build, monkeypatch):
    monkeypatch.setattr(size, "MAX_UNZIPPED_BYTES", 1000)
    with pytest.raises(SetupError, match="Remove packages"):
        build()


def test_missing_lambda_python_is_reported(build, monkeypatch, tmp_path):
    monkeypatch.setattr(target, "PYTHON_VERSION", "3.99")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match=r"Put python3\.99 on PATH"):
        build()
