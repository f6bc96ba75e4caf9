"""A run's outputs.

All are resolved before any work, so that a refusal costs nothing, and all are moved to their
destinations together at the end.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path

from ...layers import main_thread
from ...layers.destinations import loaded
from ...layers.destinations.commit import Commit
from ...layers.destinations.disk import require_writable_folder
from ...layers.destinations.place import OutputPlace
from ...layers.destinations.resolve import raster_target
from ...layers.destinations.stored import StoredData
from ...layers.destinations.target import TargetFile
from ...layers.destinations.write_errors import UnplacedError
from ...layers.gdal_errors import writing
from ...layers.postgres import describe_unread_part
from ...layers.raster.writer import RasterLayout, RasterWriter, disk_space_problem, open_raster
from ...layers.vector.destination import Destination
from ...runtime.errors import InputError, OutputError
from ...runtime.job import Job
from .parameter_values import ParameterValues
from .parameters import label_of
from .prepared import PreparedInputs, StoredInput

_SECONDS_FOR_THE_MAIN_THREAD = 1
# A file of these formats may hold more than QGIS reads from it.
_PARTLY_READ = (
    ".csv",
    ".tsv",
    ".txt",
    ".xlsx",
    ".ods",
    ".geojson",
    ".json",
    ".geojsonl",
    ".geojsons",
    ".kml",
    ".gml",
    ".gpx",
)


def _unsaved_edits_message(layer: StoredData) -> str:
    return (
        f"The layer '{layer.title}' has unsaved edits, and the output would replace it. Save or "
        "discard them, or give another name."
    )


@dataclass(frozen=True)
class RasterOutput:
    """A raster file that a tool writes. Its metadata says which run made it."""

    target: TargetFile
    provenance: Mapping[str, str]
    """The tool, its version and its settings, as metadata items."""
    job: Job

    def require_room(self, layout: RasterLayout, advice: str) -> None:
        """Refuse a raster that may not fit on the disk, with advice on making it smaller."""
        if problem := disk_space_problem(self.target, layout):
            raise OutputError(f"{problem}. {advice}.")

    def open(self, layout: RasterLayout, **metadata: str) -> AbstractContextManager[RasterWriter]:
        """Open the raster for writing tiles. The keywords are further metadata items."""
        layout = replace(layout, metadata={**self.provenance, **layout.metadata, **metadata})
        return open_raster(self.target, layout, self.job)


class Outputs:
    """The destinations of one run, by parameter, checked against each other and the inputs.

    `carries` is the tool's `CARRIES`.
    """

    def __init__(
        self,
        values: ParameterValues,
        job: Job,
        prepared: PreparedInputs,
        carries: Mapping[str, str],
    ) -> None:
        # Keeping `values`, which is the run, would make a cycle that keeps its layers open.
        self._algorithm = values.algorithm
        self._parameters = values.parameters
        self._context = values.context
        self._job = job
        self._prepared = prepared
        self._carries = carries
        self.commit = Commit(job.monitor.cancelled)
        self._targets: dict[str, TargetFile] = {}
        self._sinks: dict[str, Destination] = {}
        self._folders: dict[str, Path] = {}
        self._in_folders: list[TargetFile] = []
        self._written_files: set[str] = set()
        self.replaced_inputs: set[str] = set()
        """The input parameters whose data an output will replace."""
        for definition in values.algorithm.destinationParameterDefinitions():
            if values.is_set(name := definition.name()):
                self._resolve(name, definition.type())
        self._require_distinct()
        for name, place in self._places.items():
            self._require_no_loss(name, [place])

    @property
    def _places(self) -> dict[str, OutputPlace]:
        sinks = {name: sink.place for name, sink in self._sinks.items() if sink.place}
        return {**self._targets, **sinks}

    def _title(self, name: str) -> str:
        return label_of(self._algorithm.parameterDefinition(name))

    def _resolve(self, name: str, kind: str) -> None:
        algorithm = self._algorithm
        arguments = (self._parameters, name, self._context)
        if kind == "sink":
            self.vector(name)
        elif kind == "rasterDestination":
            # From QGIS 4 the user may choose among the formats that share an extension.
            read_format = getattr(algorithm, "parameterAsOutputRasterFormat", None)
            driver = read_format(*arguments) if read_format else ""
            path = algorithm.parameterAsOutputLayer(*arguments)
            self._targets[name] = raster_target(path, self._job, self.commit, driver)
        elif kind == "folderDestination":
            self._folders[name] = Path(algorithm.parameterAsFileOutput(*arguments))
            require_writable_folder(self._folders[name] / "file")
        else:
            file = Path(algorithm.parameterAsFileOutput(*arguments))
            self._targets[name] = TargetFile(file, "report", "", self._job, self.commit)

    def _require_distinct(self) -> None:
        for (one, first), (other, second) in combinations(self._places.items(), 2):
            if first.collides_with(second):
                raise InputError(
                    f"'{self._title(one)}' and '{self._title(other)}' would both be written to "
                    f"{second.stored.title}. Give each its own name, which differs in more than "
                    "case."
                )

    def _require_no_loss(self, name: str, places: Sequence[OutputPlace]) -> None:
        """Refuse an output that would replace unsaved edits, or an input that it does not hold."""

        def taken(layers: Iterable[StoredData]) -> StoredData | None:
            return next(
                (one for one in layers if any(place.would_replace(one) for place in places)), None
            )

        if edited := taken(self._prepared.edited):
            raise OutputError(_unsaved_edits_message(edited))
        inputs = self._prepared.inputs
        carried = self._carries.get(name, "")
        if (own := inputs.get(carried)) and taken([own.stored]):
            self._require_whole(name, own)
            self.replaced_inputs.add(carried)
            return
        written = {place.stored.file for place in places}
        for parameter, given in inputs.items():
            layers = (given.stored, *given.behind)
            if lost := taken(source for layer in layers for source in layer.with_sources(written)):
                raise OutputError(
                    f"'{self._title(name)}' would replace '{lost.title}', which is read as "
                    f"'{self._title(parameter)}'. Give the output another name."
                )

    def _require_whole(self, name: str, given: StoredInput) -> None:
        """Refuse to replace an input of which the run reads only a part."""
        replacing = f"'{self._title(name)}' would replace '{given.stored.title}'"
        if not given.is_whole:
            raise OutputError(
                f"{replacing} with only its selected or filtered features, and the others would "
                "be lost. Give another name."
            )
        if given.stored.file and given.stored.file.suffix.lower() in _PARTLY_READ:
            raise OutputError(
                f"{replacing}, and a file of this format may hold more than QGIS reads from it, "
                "such as leading zeros, ids or styles. Give another name."
            )
        if given.stored.provider == "postgres":
            with writing(given.stored.title):
                part = describe_unread_part(str(given.stored.table))
            if part:
                raise OutputError(f"{replacing}, and {part} would be lost. Give another name.")

    def _require_no_new_edits(self) -> None:
        """Refuse to replace a layer that has been edited during the run.

        The edits would be saved to whichever new rows have their ids.
        """
        places = [
            place
            for sink in self._sinks.values()
            if (place := sink.place) and (not isinstance(place, TargetFile) or place.file.exists())
        ]
        if not places or (project := self._context.project()) is None:
            return
        answer = main_thread.ask(lambda: loaded.with_unsaved_edits(loaded.context_of(project)))
        # A script may keep the main thread waiting for this task, and then nobody is editing.
        wait([answer], _SECONDS_FOR_THE_MAIN_THREAD)
        if answer.cancel():
            return
        for edited in answer.result():
            if any(place.would_replace(edited) for place in places):
                raise UnplacedError(_unsaved_edits_message(edited))

    def apply_commit(self) -> None:
        """Apply the commit, which moves every output to its destination."""
        self._require_no_new_edits()
        with self._job.timing("writing"):
            self.commit.apply()
        for place in self._all_places:
            place.settle()
        for sink in self._sinks.values():
            if sink.is_written:
                sink.announce()

    @property
    def results(self) -> dict[str, str]:
        """The path or layer id of each output that was written, by its parameter's name."""
        results = {name: sink.result for name, sink in self._sinks.items() if sink.is_written}
        files = {name: target.result for name, target in self._targets.items()}
        files |= {name: str(folder) for name, folder in self._folders.items()}
        return results | {name: path for name, path in files.items() if name in self._written_files}

    @property
    def _all_places(self) -> list[OutputPlace]:
        return [*self._places.values(), *self._in_folders]

    @property
    def replaced(self) -> list[OutputPlace]:
        """The outputs that have changed a file or table that was there before."""
        return [place for place in self._all_places if place.has_replaced]

    def order_layers(self, results: Mapping[str, str]) -> None:
        """Have vectors load above rasters, and the first raster above those that would hide it."""
        definitions = self._algorithm.destinationParameterDefinitions()
        for number, definition in enumerate(definitions, 1):
            result = results.get(definition.name())
            if result and self._context.willLoadLayerOnCompletion(result):
                details = self._context.layerToLoadOnCompletionDetails(result)
                details.layerSortKey = number if definition.type() == "sink" else -number

    def vector(self, name: str) -> Destination:
        if name not in self._sinks:
            value = self._parameters.get(name)
            self._sinks[name] = Destination(
                self._algorithm, name, value, self._context, self._job, self.commit
            )
        return self._sinks[name]

    def raster(self, name: str) -> TargetFile:
        if name not in self._targets:
            raise InputError(f"{name} is not set. Give a file, or TEMPORARY_OUTPUT.")
        self._written_files.add(name)
        return self._targets[name]

    def folder(self, name: str) -> Path:
        return self._folders[name]

    def rasters_in(self, name: str, files: Sequence[str]) -> list[TargetFile]:
        """Return a raster target for each of these file names in a folder output."""
        paths = (str(self._folders[name] / file) for file in files)
        targets = [raster_target(path, self._job, self.commit) for path in paths]
        for other in self._places.values():
            if any(other.would_replace(target.stored) for target in targets):
                raise InputError(
                    f"{other.stored.title} is also written to the folder. Give another name."
                )
        self._require_no_loss(name, [target for target in targets if target.file.exists()])
        self._in_folders += targets
        self._written_files.add(name)
        return targets

    def write_text(self, name: str, text: str) -> None:
        target = self._targets[name]
        with target.staged() as file, writing(target.result):
            file.write_text(text, encoding="utf-8")
        self._written_files.add(name)
