"""Tells a style that a tool gave from one that the user has changed, by its fingerprint."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from hashlib import sha256
from itertools import count
from xml.etree.ElementTree import canonicalize  # nosec B405

from qgis.core import (
    Qgis,
    QgsColorRampShader,
    QgsMapLayer,
    QgsMapLayerStyle,
    QgsRasterLayer,
    QgsRasterMinMaxOrigin,
    QgsRasterRenderer,
    QgsReadWriteContext,
    QgsSingleBandPseudoColorRenderer,
    QgsVectorLayer,
)
from qgis.PyQt.QtXml import QDomDocument

StyledLayer = QgsVectorLayer | QgsRasterLayer

# These are the keys of the custom properties in which a layer remembers what a tool gave it.
_GIVEN = "gpu_geoproc/style"
_GIVEN_OPACITY = "gpu_geoproc/opacity"
_GIVEN_LEGEND = "gpu_geoproc/legend"
_SET_ASIDE = " (old result)"
_RASTER_CLASSES = "item", "paletteEntry", "pixelListEntry"
_QGIS_DEFAULTS = "singlebandgray", "multibandcolor"


def record_style(layer: StyledLayer, subject: str) -> None:
    """Store the fingerprint, legend and opacity of a tool's styles in the layer.

    Each named style has custom properties of its own.
    """
    legend = json.dumps([subject, sorted(class_labels(layer))])
    for name in each_style(layer):
        layer.setCustomProperty(_GIVEN_LEGEND, legend)
        layer.setCustomProperty(_GIVEN, _fingerprint(name, _symbology(layer)))
        layer.setCustomProperty(_GIVEN_OPACITY, f"{layer.opacity():.3f}")


def given_legend(layer: QgsMapLayer) -> tuple[str, set[str]] | None:
    """Return the subject and the labels of the classes that a tool gave the layer, if one did."""
    if not (stored := layer.customProperty(_GIVEN_LEGEND)):
        return None
    subject, labels = json.loads(stored)
    return subject, set(labels)


def class_labels(layer: StyledLayer) -> set[str]:
    """Return the labels of the classes in all the layer's styles. A smooth ramp has none."""
    labels: set[str] = set()
    for _ in each_style(layer):
        if not (renderer := layer.renderer()):
            continue
        if not isinstance(layer, QgsRasterLayer):
            labels |= {item.label() for item in renderer.legendSymbolItems()}
        elif renderer.type() == "paletted" or _has_steps(renderer):
            labels |= {label for label, _ in renderer.legendSymbologyItems()}
    return labels - {""}


def _has_steps(renderer: QgsRasterRenderer) -> bool:
    shader = renderer.shader() if isinstance(renderer, QgsSingleBandPseudoColorRenderer) else None
    function = shader.rasterShaderFunction() if shader else None
    return (
        isinstance(function, QgsColorRampShader)
        and function.colorRampType() != Qgis.ShaderInterpolationMethod.Linear
    )


def styles_to_set_aside(layer: StyledLayer) -> dict[str, QgsMapLayerStyle]:
    """Return the user's styles, under names that `each_style` passes over from then on."""
    manager = layer.styleManager()
    kept = {name: manager.style(name) for name in manager.styles() if name.endswith(_SET_ASIDE)}
    changed = [name for name in each_style(layer) if given_name(layer) is None]
    for name in set(changed) - kept.keys() if is_styled_by_user(layer) else ():
        names = (f"{name}{f' {n}' if n > 1 else ''}{_SET_ASIDE}" for n in count(1))
        kept[next(one for one in names if one not in kept)] = manager.style(name)
    return kept


def is_styled_by_user(layer: StyledLayer) -> bool:
    """Return whether the user has changed or added any of a layer's styles, opacity aside.

    A raster that was added by hand, and left as QGIS drew it, does not count.
    """
    if len(layer.styleManager().styles()) == 1 and _has_qgis_default(layer):
        return False
    return None in {given_name(layer) for _ in each_style(layer)}


def given_name(layer: StyledLayer) -> str | None:
    """Return the name under which a tool gave the style in use, or None if it was changed.

    A duplicate of a layer gets that style once more, as its default.
    """
    manager = layer.styleManager()
    given = layer.customProperty(_GIVEN)
    own = manager.currentStyle()
    symbology = _symbology(layer)
    names = manager.styles() if manager.isDefault(own) else [own]
    return next((name for name in names if _fingerprint(name, symbology) == given), None)


def users_opacities(layer: QgsMapLayer) -> dict[str, float]:
    """Return the opacities that the user has changed, by the name of their style."""
    return {
        name: layer.opacity()
        for name in each_style(layer)
        if layer.customProperty(_GIVEN_OPACITY, "1.000") != f"{layer.opacity():.3f}"
    }


def each_style(layer: QgsMapLayer) -> Iterator[str]:
    """Switch to each of a layer's styles in turn and yield its name, and then switch back.

    Styles that were set aside are skipped, unless one is in use.
    """
    manager = layer.styleManager()
    chosen = manager.currentStyle()
    for name in manager.styles():
        if name == chosen or not name.endswith(_SET_ASIDE):
            manager.setCurrentStyle(name)
            yield name
    manager.setCurrentStyle(chosen)


def _has_qgis_default(layer: QgsMapLayer) -> bool:
    renderer = layer.renderer() if isinstance(layer, QgsRasterLayer) else None
    if layer.customProperty(_GIVEN) or renderer is None or renderer.type() not in _QGIS_DEFAULTS:
        return False
    # Limits that were typed in have no origin.
    return bool(renderer.minMaxOrigin().limits() != QgsRasterMinMaxOrigin().limits())


def _symbology(layer: StyledLayer) -> str:
    """Return a canonical text of a layer's renderer, which changes only if its look does."""
    document = QDomDocument()
    renderer = layer.renderer()
    text = ""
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
