"""A project's pin of the Rillet distribution that it is built with."""

import hashlib
import json
import re
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from rillet.errors import SetupError

PIN_FILE_NAME = "requirements-rillet.txt"
_HEADER = f"""\
# The Rillet that this project is built with. `sam build` fails with any other.
# Install it with `pip install -r {PIN_FILE_NAME}`. After an upgrade, run `rillet pin`.
"""
# A bare name would install whatever package an index serves under it.
_NO_URL = "# The installer recorded no URL, so install this version from your own copy."


@dataclass(frozen=True)
class VersionPin:
    version: str
    url: str = ""
    """A pip URL without credentials. A git URL includes the commit."""
    digest: str = ""
    """For a wheel, the digest of its files' hashes, which does not depend on its location."""

    @classmethod
    def from_installed(cls) -> Self:
        return cls.from_distribution(metadata.distribution("rillet"))

    @classmethod
    def from_distribution(cls, distribution: metadata.Distribution) -> Self:
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        url = _remove_credentials(origin.get("url", ""))
        if vcs := origin.get("vcs_info"):
            url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
        if subdirectory := origin.get("subdirectory"):
            url += f"#subdirectory={subdirectory}"
        is_wheel = not url or url.endswith(".whl")
        return cls(distribution.version, url, _compute_digest(distribution) if is_wheel else "")

    @classmethod
    def from_file(cls, path: Path) -> Self:
        text = path.read_text("utf-8-sig", errors="replace")
        fields = dict(re.findall(r"(?m)^(# version:|# digest:|rillet\[local\] @) *(\S+)", text))
        if "# version:" not in fields:
            raise SetupError(f"{path.name} has no `# version:` line. Run `rillet pin`.")
        url = _remove_credentials(fields.get("rillet[local] @", ""))
        return cls(fields["# version:"], url, fields.get("# digest:", ""))

    @property
    def revision(self) -> str:
        """The wheel's digest, the commit or the directory. Mirrors share the first two."""
        commit = re.fullmatch(r"git\+.*@([0-9a-f]{40,})(#.*)?", self.url)
        return self.digest or (commit[1] if commit else self.url)

    def format_file(self) -> str:
        digest = f"# digest: {self.digest}\n" if self.digest else ""
        requirement = f"rillet[local] @ {self.url}" if self.url else _NO_URL
        return f"{_HEADER}# version: {self.version}\n{digest}{requirement}\n"

    def __str__(self) -> str:
        details = ", ".join(filter(None, (self.url, self.digest[:12])))
        return f"Rillet {self.version} ({details})"


def write_pin(project: Path) -> VersionPin:
    """Pin the installed Rillet in `project`."""
    if not (project / "template.yaml").exists():
        raise SetupError(f"There is no template.yaml in {project}. Run this in a project.")
    pin = VersionPin.from_installed()
    (project / PIN_FILE_NAME).write_text(pin.format_file(), "utf-8")
    return pin


def verify_pin(path: Path, installed: VersionPin) -> None:
    pinned = VersionPin.from_file(path)
    if (pinned.version, pinned.revision) != (installed.version, installed.revision):
        raise SetupError(
            f"{path.name} pins {pinned}, but {installed} is installed. Run "
            f"`pip install --force-reinstall -r {path.name}`, or `rillet pin` to change the pin."
        )


def _remove_credentials(url: str) -> str:
    """Remove the user information and the query, where a signed URL has its token."""
    parts = urlsplit(url)
    # SSH needs its user name, which is no secret. Over HTTP, the user name can be a token.
    user = f"{parts.username}@" if parts.scheme.endswith("ssh") and parts.username else ""
    host = parts.netloc.rpartition("@")[2]
    fragment = f"#{parts.fragment}" if parts.fragment else ""
    return f"{parts.scheme}://{user}{host}{parts.path}{fragment}" if url else ""


def _compute_digest(distribution: metadata.Distribution) -> str:
    files = (file for file in distribution.files or () if file.parts[0] == "rillet")
    lines = sorted(f"{file} {file.hash.value}" for file in files if file.hash)
    return hashlib.sha256(
        "\n".join(line for line in lines if ".pyc " not in line).encode()
    ).hexdigest()
