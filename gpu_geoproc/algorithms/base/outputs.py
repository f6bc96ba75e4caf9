"""A run's outputs. All are resolved before any work, so that a refusal costs nothing."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
)

from ...layers.destinations.loaded import FileLayer
from ...layers.destinations.staging import require_writable_folder
from ...layers.destinations.target import Target, raster_target, vector_target
from ...layers.gdal_errors import writing
from ...layers.vector.destination import Destination, text_of
from ...runtime.errors import InputError, OutputError
from ...runtime.job import Job


class Outputs:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        job: Job,
        is_set: Callable[[str], bool],
        edited: Sequence[FileLayer],
    ) -> None:
        self._algorithm, self._parameters, self._context = algorithm, parameters, context
        self._job = job
        self._targets: dict[str, Target] = {}
        self._folders: dict[str, Path] = {}
        self._in_folders: list[Target] = []
        for definition in algorithm.destinationParameterDefinitions():
            if is_set(name := definition.name()):
                self._resolve(name, definition.type())
        self._require_distinct()
        for target in self._targets.values():
            for layer in edited:
                if target.takes(layer.file, layer.layer):
                    raise OutputError(
                        f"The layer '{layer.title}' has unsaved edits, and the output would "
                        "replace it. Save or discard them, or give another name."
                    )

    def _resolve(self, name: str, kind: str) -> None:
        algorithm, value = self._algorithm, self._parameters[name]
        arguments = self._parameters, name, self._context
        if kind == "sink":
            appends = isinstance(value, QgsProcessingOutputLayerDefinition) and value.useRemapping()
            text = text_of(algorithm, name, value, self._context)
            if target := None if appends else vector_target(text, self._job):
                self._targets[name] = target
        elif kind == "rasterDestination":
            # From QGIS 4 the user may choose among the formats that share an extension.
            has_format = hasattr(algorithm, "parameterAsOutputRasterFormat")
            driver = algorithm.parameterAsOutputRasterFormat(*arguments) if has_format else ""
            path = algorithm.parameterAsOutputLayer(*arguments)
            self._targets[name] = raster_target(path, self._job, driver)
        elif kind == "folderDestination":
            self._folders[name] = Path(algorithm.parameterAsFileOutput(*arguments))
            require_writable_folder(self._folders[name] / "file")
        else:
            path = Path(algorithm.parameterAsFileOutput(*arguments))
            self._targets[name] = Target(path, "report", "", self._job)

    def _require_distinct(self) -> None:
        for names in combinations(self._targets, 2):
            first, second = (self._targets[name] for name in names)
            if first.collides_with(second):
                titles = (self._algorithm.parameterDefinition(n).description() for n in names)
                raise InputError(
                    "'{}' and '{}' would both be written to {}. Give each its own name, which "
                    "differs in more than case.".format(*titles, second.result)
                )

    @property
    def replaced(self) -> list[Target]:
        """Those that have changed a file that was there before."""
        return [t for t in (*self._targets.values(), *self._in_folders) if t.has_replaced]

    def order_layers(self, results: Mapping[str, object]) -> None:
        """Vectors load above rasters, and the first raster above those that would hide it."""
        definitions = self._algorithm.destinationParameterDefinitions()
        for number, definition in enumerate(definitions, 1):
            result = results.get(definition.name())
            if isinstance(result, str) and self._context.willLoadLayerOnCompletion(result):
                details = self._context.layerToLoadOnCompletionDetails(result)
                details.layerSortKey = number if definition.type() == "sink" else -number

    def vector(self, name: str) -> Destination:
        value, target = self._parameters.get(name), self._targets.get(name)
        return Destination(self._algorithm, name, value, target, self._context, self._job)

    def raster(self, name: str) -> Target:
        if name not in self._targets:
            raise InputError(f"{name} is not set. Give a file, or TEMPORARY_OUTPUT.")
        return self._targets[name]

    def folder(self, name: str) -> Path:
        return self._folders[name]

    def rasters_in(self, name: str, files: Sequence[str]) -> list[Target]:
        """Targets in a folder output."""
        targets = [raster_target(str(self._folders[name] / file), self._job) for file in files]
        for other in self._targets.values():
            if any(other.takes(target.file, None) for target in targets):
                raise InputError(f"{other.path} is also written to the folder. Give another name.")
        self._in_folders += targets
        return targets

    def write_text(self, name: str, text: str) -> str:
        target = self._targets[name]
        with target.staged() as file, writing(target.result):
            file.write_text(text, encoding="utf-8")
        return target.result
