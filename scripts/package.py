"""Builds the plugin's zip, or installs it into a QGIS profile. Needs only Python."""

from __future__ import annotations

import argparse
import configparser
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PLUGIN = "gpu_geoproc"


def contents() -> dict[str, Path]:
    """Each file by its name in the zip, laid out as in the wheel."""
    # Not tomllib, which the Python of some systems is too old for.
    table = (ROOT / "pyproject.toml").read_text().split("force-include]")[1].split("\n[")[0]
    files = {}
    for source, target in [(PLUGIN, PLUGIN), *re.findall(r'"(.+)" = "(.+)"', table)]:
        for file in sorted([ROOT / source, *(ROOT / source).rglob("*")]):
            if file.is_file() and "__pycache__" not in file.parts:
                files[Path(target, file.relative_to(ROOT / source)).as_posix()] = file
    return files


def build_zip(folder: Path, prebuilt: Path | None) -> Path:
    """`prebuilt` is a folder of compiled libraries. plugins.qgis.org takes no zip with those."""
    metadata = configparser.ConfigParser()
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    path = folder / f"{PLUGIN}-{metadata['general']['version']}{'-prebuilt' * bool(prebuilt)}.zip"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, file in contents().items():
            archive.write(file, name)
        for file in sorted(prebuilt.iterdir()) if prebuilt else ():
            archive.write(file, f"{PLUGIN}/runtime/native/prebuilt/{file.name}")
    return path


def install(plugins: Path) -> Path:
    target = plugins / PLUGIN
    if target.is_symlink():
        target.unlink()
    elif target.resolve() == ROOT / PLUGIN:
        sys.exit("That is the source folder. Name another.")
    elif target.exists():
        shutil.rmtree(target)
    for name, file in contents().items():
        (plugins / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, plugins / name)
    return target


def default_profile() -> Path:
    data = {
        "win32": os.environ.get("APPDATA"),
        "darwin": Path.home() / "Library/Application Support",
    }.get(sys.platform, os.environ.get("XDG_DATA_HOME")) or Path.home() / ".local/share"
    newest = "QGIS4" if Path(data, "QGIS/QGIS4").is_dir() else "QGIS3"
    return Path(data, "QGIS", newest, "profiles/default")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["zip", "install"])
    parser.add_argument("folder", nargs="?", type=Path, help="for the zip, or the QGIS profile")
    parser.add_argument("--prebuilt", type=Path, help="libraries to put in the zip")
    arguments = parser.parse_args()
    if arguments.action == "zip":
        print(build_zip(arguments.folder or ROOT / "dist", arguments.prebuilt))
    else:
        target = install((arguments.folder or default_profile()) / "python/plugins")
        print(
            f"Installed in {target}\nEnable it in the Plugin Manager, or: qgis_process plugins "
            f"enable {PLUGIN}"
        )


if __name__ == "__main__":
    main()
