"""The tool that fetches missing libraries."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from qgis.core import Qgis, QgsApplication, QgsProcessingOutputString, QgsProcessingParameterFile

from ...runtime.errors import InputError
from ...runtime.packages.own_packages import OwnPackages
from ..base import parameters as p
from ..base.run import Run
from ..base.tool import Tool
from ..base.translation import tr

ACTIONS = ["Show what would be fetched", "Fetch and install it", "Remove all that was installed"]
_SHOW, _INSTALL, _REMOVE = range(3)


class Install(Tool):
    NAME, TITLE, GROUP = "install", "Install what is missing", "Set-up"
    PAGE = "setup"
    TAGS = "install pip cupy compiler scipy shapely pyproj dependencies libraries remove uninstall"
    HELP = """Fetches the libraries that this QGIS lacks: CuPy for an NVIDIA card, a compiler for
    the CPU's kernels, SciPy, Shapely and pyproj.

    Run it as it is to see what it would fetch, and then again to install that. Everything goes into
    one folder of your QGIS profile. QGIS's own files and its NumPy are never touched."""

    def declare(self) -> list[p.Parameter]:
        wheels = QgsProcessingParameterFile(
            "WHEELS",
            "Folder of downloaded packages",
            Qgis.ProcessingFileParameterBehavior.Folder,
            optional=True,
        )
        return [
            p.choice("ACTION", "Action", "Only installing uses the network.", ACTIONS),
            p.advanced(
                p.described(wheels, "The .whl files are taken from here, and not from PyPI.")
            ),
        ]

    def initAlgorithm(self, config: dict[str, Any] | None = None) -> None:
        super().initAlgorithm(config)
        self.removeParameter("BACKEND")
        self.addOutput(
            QgsProcessingOutputString(
                "PACKAGES", tr("Packages that are missing or were just installed")
            )
        )
        self.addOutput(QgsProcessingOutputString("FOLDER", tr("Where packages are kept")))

    def flags(self) -> Qgis.ProcessingAlgorithmFlags:
        """Mark the tool as a security risk.

        It is not hidden from the modeler, since qgis_process would then call it deprecated.
        """
        return super().flags() | Qgis.ProcessingAlgorithmFlag.SecurityRisk

    def execute(self, run: Run) -> dict[str, object]:
        own = OwnPackages(QgsApplication.qgisSettingsDirPath())
        action = run.choice("ACTION")
        if action != _SHOW and run.context.expressionContext().hasVariable("model_name"):
            raise InputError(
                f"A model may not install or remove packages. Run '{self.TITLE}' yourself."
            )
        if action == _REMOVE:
            packages = []
            is_gone = own.remove()
            run.info(f"{own.folder} is {'gone' if is_gone else 'emptied when QGIS next starts'}.")
        else:
            packages = _list_missing(run, own)
            if packages and action == _INSTALL:
                packages = _install(run, own, packages)
            elif packages:
                run.info(f"Nothing was fetched. To go on, choose '{ACTIONS[_INSTALL]}' (ACTION=1).")
        return {"PACKAGES": " ".join(packages), "FOLDER": str(own.folder)}


def _list_missing(run: Run, own: OwnPackages) -> list[str]:
    """Log what would be fetched, and return its requirements."""
    from ._missing import missing_packages

    missing = dict(missing_packages(run.job))
    if not missing:
        run.info("Nothing is missing that can be fetched.")
        _report_kernels(run)
        return []
    run.info(f"To be fetched into {own.folder}, with what they need:")
    for requirement, why in missing.items():
        run.info(f"  {requirement}: {why}.")
    return list(missing)


def _report_kernels(run: Run) -> None:
    from ...runtime.native import library

    status = library.load(run.job.check_cancelled, run.info)
    run.job.compiled = status.host is not None  # Loading them runs their self-test.
    log = run.info if status.host else run.warn
    log(f"Compiled kernels: {status.description}.")


def _install(run: Run, own: OwnPackages, wanted: list[str]) -> list[str]:
    """Fetch and install the requirements, and return each new package as name==version."""
    from ...runtime.packages import pip

    wheels = Path(run.text("WHEELS")).absolute() if run.is_set("WHEELS") else None
    pins = pip.fetch(wanted, own, wheels, run.job)
    _report_kernels(run)
    run.info("Installed. Restart QGIS, then run 'Check GPU and set-up'.")
    return pins
