"""create_env.py FILE PREFIX: makes a conda environment with micromamba, mamba or conda, or else
py-rattler."""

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


def with_rattler(prefix: Path, specs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip"]
        if subprocess.run([*pip, "--version"], capture_output=True).returncode:
            subprocess.run([sys.executable, "-m", "venv", f"{folder}/venv"], check=True)
            pip[0] = f"{folder}/venv/bin/python"
        subprocess.run(
            [*pip, "install", "--quiet", "--target", f"{folder}/site", "py-rattler"], check=True
        )
        # In a process of its own: the library is loaded from a folder that is about to go.
        command = [sys.executable, __file__, "--rattler", str(prefix), *specs]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONPATH": f"{folder}/site"})


async def solve_and_install(prefix: str, specs: list[str]) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


def create(file: Path, prefix: Path) -> None:
    conda, pip = requirements(file)
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    print(
        f"Installing QGIS into {prefix} with {Path(tool or 'py-rattler').name} (about 3 GB)",
        flush=True,
    )
    if tool:
        action = "install" if (prefix / "conda-meta").is_dir() else "create"
        options = [
            "--yes",
            "--quiet",
            "--prefix",
            str(prefix),
            "--override-channels",
            "--channel",
            "conda-forge",
        ]
        subprocess.run([tool, action, *options, *conda], check=True)
    else:
        with_rattler(prefix, conda)
    subprocess.run(
        [str(prefix / "bin/python"), "-m", "pip", "install", "--quiet", *pip], check=True
    )


if __name__ == "__main__":
    if sys.argv[1] == "--rattler":
        asyncio.run(solve_and_install(sys.argv[2], sys.argv[3:]))
        # Its threads can crash the interpreter's shutdown, after the work is done.
        os._exit(0)
    create(Path(sys.argv[1]), Path(sys.argv[2]).resolve())
