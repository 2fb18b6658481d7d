"""Installs the agent layer's packages, including a project's local ones."""

import shutil
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryDirectory

from rillet.agents.langgraph_config import LangGraphConfig
from rillet.errors import SetupError
from rillet.local.build.requirements import Requirements, is_package
from rillet.local.build.resolver import resolve_requirements
from rillet.local.build.source_files import SourceTree
from rillet.local.build.target import Target


def install_requirements(
    requirements: Requirements,
    pins_file: Path,
    target: Target,
    site_packages: Path,
    excluded_paths: Sequence[Path] = (),
) -> set[str]:
    """Return the top-level names that local packages added to `site_packages`."""
    with TemporaryDirectory() as temporary:
        work_directory = Path(temporary).resolve()
        resolution = resolve_requirements(requirements, pins_file, target, work_directory)
        print(*resolution.notices, sep="\n", end="\n" if resolution.notices else "")
        install = ["install", "--no-deps", f"--target={site_packages}"]
        for index, directory in enumerate(resolution.local_directories):
            # Built from a filtered copy, so that the wheel cannot contain an excluded file.
            copy = work_directory / str(index) / directory.name
            SourceTree(directory, excluded_paths).copy_to(copy)
            # The copy has no .git for setuptools-scm or hatch-vcs to read a version from.
            error = target.run_uv_pip(
                *install, "--no-sources", str(copy), SETUPTOOLS_SCM_PRETEND_VERSION="0.0.0"
            )
            if error:
                raise SetupError(f"The package in {directory} could not be built.\n{error}")
        for name in ("RECORD", "direct_url.json", "uv_cache.json", "uv_build.json"):
            # These change with every build or edit, and a changed layer is uploaded again.
            for file in site_packages.glob(f"*.dist-info/{name}"):
                file.unlink()
        local_names = {path.name for path in site_packages.glob("*")}
        lock_file = f"--requirements={resolution.lock_file}"
        if error := target.run_uv_pip(*install, lock_file, cwd=requirements.directory):
            raise SetupError(
                f"The packages could not be installed. One with compiled code needs a wheel for "
                f"Linux on {target.architecture}.\n{error}"
            )
    _reject_host_builds(site_packages, target)
    return local_names


def copy_external_sources(
    config: LangGraphConfig, site_packages: Path, excluded_paths: Sequence[Path]
) -> None:
    """Copy the dependencies that are outside the project and are not installable packages."""
    for directory in (dependency.directory for dependency in config.local_dependencies):
        if directory.is_relative_to(config.root) or is_package(directory):
            continue
        if (directory / "__init__.py").is_file():
            SourceTree(directory, excluded_paths).copy_to(site_packages / directory.name)
        else:
            source = directory / "src" if (directory / "src").is_dir() else directory
            SourceTree(source, [*excluded_paths, config.root]).copy_to(site_packages)


def remove_shadowed_packages(config: LangGraphConfig, site_packages: Path, names: set[str]) -> None:
    """Remove those of the local packages `names` that the function imports from its own code."""
    import_paths = [path for path in config.import_paths if path.is_relative_to(config.root)]
    for name in names:
        if any((path / name / "__init__.py").is_file() for path in import_paths):
            shutil.rmtree(site_packages / name)
        elif name.endswith(".py") and any((path / name).is_file() for path in import_paths):
            (site_packages / name).unlink()


def _reject_host_builds(site_packages: Path, target: Target) -> None:
    """A source package with compiled code is built for this machine, not for Lambda."""
    for distribution in metadata.distributions(path=[str(site_packages)]):
        lines = (distribution.read_text("WHEEL") or "").splitlines()
        platforms = [line.rpartition("-")[2] for line in lines if line.startswith("Tag:")]
        # uv records the build of a source package. A local package has had its RECORD removed.
        was_built = distribution.read_text("uv_build.json") or not distribution.read_text("RECORD")
        if was_built and "any" not in platforms:
            raise SetupError(
                f"{distribution.name} {distribution.version} has compiled code, and no wheel for "
                f"Linux on {target.architecture}. Require a version that has one."
            )
