"""Tells a style that a tool gave from one that the user has worked on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from hashlib import sha256
from xml.etree.ElementTree import canonicalize  # nosec B405

from qgis.core import QgsMapLayer, QgsRasterLayer, QgsRasterMinMaxOrigin, QgsReadWriteContext
from qgis.PyQt.QtXml import QDomDocument

_GIVEN, _GIVEN_OPACITY = "gpu_geoproc/style", "gpu_geoproc/opacity"
_RASTER_CLASSES = "item", "paletteEntry", "pixelListEntry"
_QGIS_DEFAULTS = "singlebandgray", "multibandcolor"


def mark(layer: QgsMapLayer) -> None:
    """Each named style has custom properties of its own."""
    for name in each_style(layer):
        layer.setCustomProperty(_GIVEN, _fingerprint(name, _symbology(layer)))
        layer.setCustomProperty(_GIVEN_OPACITY, f"{layer.opacity():.3f}")


def is_users(layer: QgsMapLayer) -> bool:
    """Opacity aside. A raster that was added by hand, and left as QGIS drew it, is not."""
    if len(layer.styleManager().styles()) == 1 and _has_qgis_default(layer):
        return False
    return None in {given_name(layer) for _ in each_style(layer)}


def given_name(layer: QgsMapLayer) -> str | None:
    """The name under which a tool gave the style in use, if it is unchanged. A duplicate of a layer
    gets that style once more, as its default."""
    manager, given = layer.styleManager(), layer.customProperty(_GIVEN)
    own, symbology = manager.currentStyle(), _symbology(layer)
    names = manager.styles() if manager.isDefault(own) else [own]
    return next((name for name in names if _fingerprint(name, symbology) == given), None)


def users_opacities(layer: QgsMapLayer) -> dict[str, float]:
    """By the style's name."""
    return {
        name: layer.opacity()
        for name in each_style(layer)
        if layer.customProperty(_GIVEN_OPACITY, "1.000") != f"{layer.opacity():.3f}"
    }


def each_style(layer: QgsMapLayer) -> Iterator[str]:
    """The name of each style in turn, which is in use meanwhile. The last step switches back."""
    manager = layer.styleManager()
    chosen = manager.currentStyle()
    for name in manager.styles():
        manager.setCurrentStyle(name)
        yield name
    manager.setCurrentStyle(chosen)


def _has_qgis_default(layer: QgsMapLayer) -> bool:
    renderer = layer.renderer() if isinstance(layer, QgsRasterLayer) else None
    if layer.customProperty(_GIVEN) or renderer is None or renderer.type() not in _QGIS_DEFAULTS:
        return False
    # Limits that were typed in have no origin.
    return bool(renderer.minMaxOrigin().limits() != QgsRasterMinMaxOrigin().limits())


def _symbology(layer: QgsMapLayer) -> str:
    document, renderer, text = QDomDocument(), layer.renderer(), ""
    document.appendChild(root := document.createElement("style"))
    if renderer and isinstance(layer, QgsRasterLayer):
        # OK in the layer's properties rewrites much else, though the user has changed nothing.
        renderer.writeXml(document, written := document.createElement("renderer"))
        text = f"{renderer.type()}{renderer.usesBands()}"
        for found in map(written.elementsByTagName, _RASTER_CLASSES):
            for number in range(found.count()):
                root.appendChild(found.at(number).cloneNode())
    elif renderer:
        root.appendChild(renderer.save(document, QgsReadWriteContext()))
    # Reopening a project changes the order of an element's attributes, and numbers' last digits.
    text += canonicalize(document.toString())
    return re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.6g}", text)


def _fingerprint(name: str, symbology: str) -> str:
    # A style that the user adds starts as a copy, and differs only in its name.
    return sha256(f"{name}{symbology}".encode()).hexdigest()
