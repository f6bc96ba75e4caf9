"""The provider's settings in Processing's options. Their names are the environment variables'."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.PyQt.QtGui import QIcon

from ...runtime.settings import DEFAULT_MEMORY_MB
from .parameters import BACKEND_TITLES
from .translation import tr

_SETTINGS = {
    "GPU_GEOPROC_BACKEND": ("Back end", BACKEND_TITLES[0], Setting.SELECTION, BACKEND_TITLES),
    "GPU_GEOPROC_THREADS": ("CPU threads (0 for all cores)", 0, Setting.INT, None),
    "GPU_GEOPROC_MEMORY_MB": ("Working memory (MB)", DEFAULT_MEMORY_MB, Setting.INT, None),
    "GPU_GEOPROC_DEVICES": ("GPUs to use, such as 0,1", "0", Setting.STRING, None),
    "GPU_GEOPROC_SCHEDULER": ("Dask scheduler (empty computes here)", "", Setting.STRING, None),
}


def add_settings(group: str, icon: QIcon) -> None:
    ProcessingConfig.settingIcons[group] = icon
    for name, (title, default, kind, options) in _SETTINGS.items():
        ProcessingConfig.addSetting(
            Setting(group, name, tr(title), default, valuetype=kind, options=options)
        )
    ProcessingConfig.readSettings()


def remove_settings() -> None:
    for name in _SETTINGS.keys() & ProcessingConfig.settings.keys():
        ProcessingConfig.removeSetting(name)


def stored_settings() -> dict[str, object]:
    return {name: ProcessingConfig.getSetting(name) for name in _SETTINGS}
