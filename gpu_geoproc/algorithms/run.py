"""One run of a tool: its parameter values as plain data, inputs and destinations."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
)
from qgis.PyQt.QtCore import QVariant

from .. import compute, layers
from ..runtime.errors import InputError
from ..runtime.progress import Monitor
from ..runtime.settings import BACKENDS, Settings

if TYPE_CHECKING:
    from ..layers.crs import Space
    from ..layers.measure import Measure
    from ..layers.origin import RasterOrigin
    from ..layers.vector_input import Setting, VectorInput
    from ..layers.vector_output import Destination

Origins = dict[str, Any]
_NEW_EACH_TIME = ("", "memory", "TEMPORARY_OUTPUT")


def note_origins(
    algorithm: QgsProcessingAlgorithm, parameters: dict[str, Any], context: QgsProcessingContext
) -> Origins:
    origins: Origins = {}
    for definition in algorithm.parameterDefinitions():
        name, value = definition.name(), parameters.get(definition.name())
        if definition.type() == "source" and value:
            named = (
                value.source if isinstance(value, QgsProcessingFeatureSourceDefinition) else value
            )
            layer = algorithm.parameterAsVectorLayer({name: named}, name, context)
            if layer is not None and layer.isValid():
                origins[name] = layers.origin.Origin.of(layer, value)
        elif definition.type() == "raster":
            layer = algorithm.parameterAsRasterLayer(parameters, name, context)
            if layer is not None and layer.isValid():
                origins[name] = layers.origin.RasterOrigin.of(layer)
    return origins


class _Feedback(Monitor):
    def __init__(self, feedback: QgsProcessingFeedback) -> None:
        self._feedback = feedback

    def info(self, message: str) -> None:
        self._feedback.pushInfo(message)

    def warn(self, message: str) -> None:
        self._feedback.pushWarning(message)

    def progress(self, fraction: float) -> None:
        self._feedback.setProgress(100 * fraction)

    def cancelled(self) -> bool:
        return bool(self._feedback.isCanceled())


class Run:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        origins: Origins,
        settings: Mapping[str, object],
    ) -> None:
        self.algorithm, self.parameters, self.context, self._origins = (
            algorithm,
            parameters,
            context,
            origins,
        )
        monitor = _Feedback(feedback)
        self.info, self.warn = monitor.info, monitor.warn
        backend = BACKENDS[
            self.choice("BACKEND") if algorithm.parameterDefinition("BACKEND") else 0
        ]
        self.job = compute.Job(backend, monitor=monitor, settings=Settings.load(settings))
        self._require_distinct_outputs()

    def _get(self, kind: str, name: str, *extra: object) -> Any:
        return getattr(self.algorithm, f"parameterAs{kind}")(
            self.parameters, name, self.context, *extra
        )

    def title(self, name: str) -> str:
        return str(self.algorithm.parameterDefinition(name).description())

    def is_set(self, name: str) -> bool:
        value = self.parameters.get(name)
        return not (
            value is None or isinstance(value, QVariant) or (isinstance(value, str) and not value)
        )

    def choice(self, name: str) -> int:
        return int(self._get("Enum", name))

    def flag(self, name: str) -> bool:
        return bool(self._get("Boolean", name))

    def text(self, name: str) -> str:
        return str(self._get("String", name))

    def names(self, name: str) -> list[str]:
        return [text for text in self._get("Strings", name) if text]

    def integer(self, name: str) -> int:
        return int(self._get("Int", name))

    def number(self, name: str) -> float:
        if not math.isfinite(value := float(self._get("Double", name))):
            raise InputError(f"'{self.title(name)}' is {value}. Give a finite number.")
        return value

    def optional(self, name: str) -> float | None:
        return self.number(name) if self.is_set(name) else None

    def numbers(self, name: str) -> list[float]:
        """From a list typed with commas, semicolons or spaces between."""
        value = self.parameters.get(name)
        typed = " ".join(map(str, value)) if isinstance(value, list) else self.text(name)
        if ";" in typed:  # Then a comma is a decimal mark.
            typed = typed.replace(",", ".")
        try:
            numbers = [float(word) for word in re.split(r"[\s,;]+", typed) if word]
        except ValueError:
            numbers = [math.nan]
        if not all(map(math.isfinite, numbers)):
            raise InputError(f"'{self.title(name)}' is '{typed}'. Give numbers such as 1, 2.5, 10.")
        return numbers

    def setting(self, name: str, unset: float = math.nan) -> Setting:
        """A parameter that may be data-defined."""
        value, default = (
            self.parameters.get(name),
            self.algorithm.parameterDefinition(name).defaultValue(),
        )
        default = unset if default is None or isinstance(default, QVariant) else float(default)
        if isinstance(value, QgsProperty) and value.propertyType() != Qgis.PropertyType.Static:
            return layers.vector_input.Setting(
                self.title(name), default, QgsProperty(value) if value.isActive() else None
            )
        return layers.vector_input.Setting(
            self.title(name), self.number(name) if self.is_set(name) else default
        )

    def extent(
        self, name: str, crs: QgsCoordinateReferenceSystem
    ) -> tuple[float, float, float, float] | None:
        if not self.is_set(name):
            return None
        box = self._get("Extent", name, crs)
        if box.isNull():
            raise InputError(
                "The extent cannot be read. Give it as xmin,xmax,ymin,ymax [EPSG:code]."
            )
        return box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()

    def point(self, name: str, crs: QgsCoordinateReferenceSystem) -> tuple[float, float]:
        point = self._get("Point", name, crs)
        return point.x(), point.y()

    def space(self, crs: QgsCoordinateReferenceSystem, owner: str) -> Space:
        return layers.crs.Space(crs, self.context.transformContext(), owner)

    def measure(self, space: Space) -> Measure:
        return layers.measure.Measure(
            space, self.choice("METHOD"), self.choice("UNITS"), self.job.monitor
        )

    def source(self, name: str) -> VectorInput:
        source, origin = self._get("Source", name), self._origins.get(name)
        if source is None or origin is None:
            raise self._not_loaded(name)
        expressions = partial(
            self.algorithm.createExpressionContext, self.parameters, self.context, source
        )
        space = self.space(source.sourceCrs(), f"The layer '{origin.name}'")
        return layers.vector_input.VectorInput(source, origin, space, expressions, self.job)

    def raster(self, name: str) -> tuple[RasterOrigin, Space]:
        if (origin := self._origins.get(name)) is None:
            raise self._not_loaded(name)
        return origin, self.space(origin.crs, f"The raster '{origin.name}'")

    def _not_loaded(self, name: str) -> InputError:
        value = self.parameters.get(name)
        given = value.publicSource() if isinstance(value, QgsMapLayer) else value or "a layer"
        return InputError(
            f"Could not load {given} for '{self.title(name)}' ({name}). Check that it exists, is "
            "of the right kind, and opens in QGIS."
        )

    def destination(self, name: str) -> Destination:
        return layers.vector_output.Destination(
            self.algorithm, name, self.parameters.get(name), self.context, self.job
        )

    def style(self, result: str, style: Callable[..., None], *settings: object) -> None:
        """Has one of `layers.styles` applied to an output, if QGIS loads it."""
        layers.styles.on_loading(self.context, result, style, *settings)

    def _require_distinct_outputs(self) -> None:
        seen: dict[str, str] = {}
        for name in (d.name() for d in self.algorithm.destinationParameterDefinitions()):
            value = self.parameters.get(name)
            if isinstance(value, QgsProcessingOutputLayerDefinition):
                value = value.sink.staticValue()
            if not isinstance(value, str) or value.partition(":")[0] in _NEW_EACH_TIME:
                continue
            if (first := seen.setdefault(os.path.normpath(value), name)) != name:
                raise InputError(
                    f"'{self.title(first)}' and '{self.title(name)}' would both be written to "
                    f"{value}. Give each its own name."
                )

    def raster_path(self, name: str) -> str:
        return str(self._get("OutputLayer", name))

    def write_text(self, name: str, text: str) -> str:
        path = self.file_path(name)
        with layers.staging.staged(Path(path)) as file, layers.gdal_errors.writing(path):
            file.write_text(text, encoding="utf-8")
        return path

    def file_path(self, name: str) -> str:
        return str(self._get("FileOutput", name))
