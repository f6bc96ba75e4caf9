"""Redraws the manual's pictures: python -m scripts.pictures [PAGE ...].

It needs the reference data that GPU_GEOPROC_DATA names.
"""

from __future__ import annotations

import os
import sys
import tempfile
from pathlib import Path

from qgis.core import QgsApplication, QgsProject

IMAGES = Path(__file__).parents[2] / "docs/images"


def draw(names: list[str], data: Path) -> None:
    from processing.core.Processing import Processing

    from gpu_geoproc.plugin import Plugin

    from .jobs import PICTURES
    from .maps import save

    Processing.initialize()
    plugin = Plugin()
    plugin.initProcessing()
    for name in names or PICTURES:
        save(IMAGES / f"{name}.png", PICTURES[name](data))
        QgsProject.instance().clear()
    plugin.unload()


def main() -> None:
    data = Path(os.environ["GPU_GEOPROC_DATA"]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        application = QgsApplication([], False, folder)
        application.initQgis()
        draw(sys.argv[1:], data)
        application.exitQgis()


main()
