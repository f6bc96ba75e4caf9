"""Makes a conda environment: create_env.py FILE PREFIX [win-64].

It uses micromamba, mamba or conda, or else py-rattler. One for Windows is made to run under Wine.
"""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def requirements(file: Path) -> tuple[list[str], list[str]]:
    """From conda-forge, and from PyPI."""
    text = file.read_text().split("dependencies:")[1]
    conda, pip = (re.findall(r"^ +- (\S+)$", part, re.MULTILINE) for part in text.split("- pip:"))
    return conda, pip


def own_pip(folder: str) -> list[str]:
    """Debian's Python has no pip outside a virtual environment."""
    pip = [sys.executable, "-m", "pip"]
    if subprocess.run([*pip, "--version"], capture_output=True).returncode:
        subprocess.run([sys.executable, "-m", "venv", f"{folder}/venv"], check=True)
        pip[0] = f"{folder}/venv/bin/python"
    return [*pip, "install", "--quiet"]


def with_rattler(prefix: Path, platform: str, specs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*own_pip(folder), "--target", f"{folder}/site", "py-rattler"], check=True)
        # In a process of its own: the library is loaded from a folder that is about to go.
        command = [sys.executable, __file__, "--rattler", str(prefix), platform, *specs]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": f"{folder}/site"})


async def solve_and_install(prefix: str, platform: str, specs: list[str]) -> None:
    from rattler import Platform, VirtualPackage, install, solve

    target = Platform(platform) if platform else Platform.current()
    records = await solve(
        ["conda-forge"],
        specs,
        platforms=[target, Platform("noarch")],
        virtual_packages=[] if platform else VirtualPackage.detect(),
    )
    await install(records, target_prefix=prefix, platform=target, show_progress=False)


def add_windows_wheels(prefix: Path, packages: list[str]) -> None:
    (python,) = prefix.glob("conda-meta/python-3.*.json")
    version = ".".join(python.name.removeprefix("python-").split(".")[:2])
    options = ["--platform=win_amd64", f"--python-version={version}", "--only-binary=:all:"]
    with tempfile.TemporaryDirectory() as folder:
        target = f"--target={prefix}/Lib/site-packages"
        subprocess.run([*own_pip(folder), *options, "--upgrade", target, *packages], check=True)


def create(file: Path, prefix: Path, platform: str = "") -> None:
    conda, pip = requirements(file)
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    print(f"Installing {file} into {prefix} with {Path(tool or 'py-rattler').name}", flush=True)
    if tool:
        action = "install" if (prefix / "conda-meta").is_dir() else "create"
        options = ["--yes", "--quiet", "--prefix", str(prefix)]
        options += ["--override-channels", "--channel", "conda-forge"]
        variables = os.environ | ({"CONDA_SUBDIR": platform} if platform else {})
        subprocess.run([tool, action, *options, *conda], check=True, env=variables)
    else:
        with_rattler(prefix, platform, conda)
    if platform:
        add_windows_wheels(prefix, pip)
    else:
        python = str(prefix / "bin/python")
        subprocess.run([python, "-m", "pip", "install", "--quiet", *pip], check=True)


if __name__ == "__main__":
    if sys.argv[1] == "--rattler":
        asyncio.run(solve_and_install(sys.argv[2], sys.argv[3], sys.argv[4:]))
        # Its threads can crash the interpreter's shutdown, after the work is done.
        os._exit(0)
    create(Path(sys.argv[1]), Path(sys.argv[2]).resolve(), *sys.argv[3:])
