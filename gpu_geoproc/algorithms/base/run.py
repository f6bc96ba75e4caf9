"""One run of a tool: its inputs, its job and its outputs."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from qgis.core import (
    QgsApplication,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingFeedback,
    QgsProcessingParameterField,
    QgsProperty,
)

from ... import compute, layers
from ...layers.crs.units import GEODESIC, PLANAR
from ...runtime.errors import InputError
from ...runtime.progress import Monitor
from ...runtime.settings import BACKENDS, Settings
from ...runtime.version import release
from .message_labels import MessageLabels
from .parameter_values import ParameterValues
from .prepared import PreparedInputs
from .result_names import ResultNames

if TYPE_CHECKING:
    from ...layers.crs.coordinates import CoordinateSpace
    from ...layers.crs.measure import Measure
    from ...layers.origin import RasterOrigin
    from ...layers.styles.loading import StylePostProcessor
    from ...layers.vector.destination import Destination
    from ...layers.vector.source import VectorInput
    from .outputs import RasterOutput

# The layers whose extents decide whether the Automatic method is planar or geodesic.
_MEASURED = ("INPUT", "INPUT_2", "INPUT_RASTER", "TARGET", "REFERENCE", "MASK", "NETWORK", "COST")


class FeedbackMonitor(Monitor):
    """QGIS's log, progress bar and Cancel button, as a job's monitor."""

    def __init__(self, feedback: QgsProcessingFeedback, labels: MessageLabels) -> None:
        self._feedback = feedback
        self._labels = labels
        self._is_on_console = QgsApplication.platform() == "qgis_process"
        self._warnings: set[str] = set()

    def info(self, message: str) -> None:
        self._feedback.pushInfo(message)

    def warn(self, message: str) -> None:
        if message not in self._warnings:  # One layer may be read as two inputs.
            self._warnings.add(message)
            self._feedback.pushWarning(self._labels.add_to(message))

    def progress(self, fraction: float) -> None:
        self._feedback.setProgress(100 * fraction)

    def cancelled(self) -> bool:
        # qgis_process gets Ctrl-C as an event, and itself looks for one only when progress moves.
        if self._is_on_console and threading.current_thread() is threading.main_thread():
            QgsApplication.processEvents()
        return bool(self._feedback.isCanceled())


class Run(ParameterValues):
    """What a tool's `execute` works with: parameter values, inputs, outputs, the job and the log.

    `carries` and `named_by` are the tool's `CARRIES` and `NAMED_BY`.
    """

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        monitor: Monitor,
        prepared: PreparedInputs,
        carries: Mapping[str, str],
        named_by: Mapping[str, str],
    ) -> None:
        from .outputs import Outputs

        super().__init__(algorithm, parameters, context, monitor.warn)
        self.info = monitor.info
        self._origins = prepared.origins
        self._point_tables = prepared.point_tables
        backend = BACKENDS[self.choice("BACKEND") if self.declares("BACKEND") else 0]
        self.job = compute.Job(backend, monitor=monitor, settings=Settings.load(prepared.settings))
        self.outputs = Outputs(self, self.job, prepared, carries)
        self._stylers: dict[str, StylePostProcessor] = {}
        self._sources: dict[str, QgsProcessingFeatureSource | None] = {}
        self._subjects: dict[str, str] = {}
        self._names = ResultNames(self, prepared, named_by)
        self.shown = self.layer_name = self._names.shown
        self.unit = ""
        """The symbol of the distances' unit, once `measure` has found it."""

    def measure(self, space: CoordinateSpace) -> Measure:
        """Resolve `METHOD` and `UNITS` into the way that distances are measured in `space`."""
        method, units = self._method(), self.choice("UNITS")
        if not method:
            for name in filter(self._origins.__contains__, _MEASURED):
                self._refuse_mislabelled_degrees(name)
        extents = self.extents(space, _MEASURED)
        measure = layers.crs.measure.Measure(space, method, units, self.job.monitor, extents)
        self.unit = measure.unit_symbol
        return measure

    def _method(self) -> int:
        """Return `METHOD`, or what `USE_ELLIPSOID` stands for in a tool that takes it from QGIS."""
        method = self.choice("METHOD")
        if not self.is_set("USE_ELLIPSOID"):
            return method
        meant = GEODESIC if self.flag("USE_ELLIPSOID") else PLANAR
        if method and method != meant:
            raise InputError("USE_ELLIPSOID and METHOD ask for different methods. Give only one.")
        return meant

    def _refuse_mislabelled_degrees(self, name: str) -> None:
        from ...compute.geodesy.unit_checks import refuse_degrees

        advice = "If they are not, set METHOD to planar."
        if self.algorithm.parameterDefinition(name).type() != "raster":
            self.table(name).refuse_mislabelled_degrees(advice)
            return
        origin, own = self.raster(name)
        if own.is_projected:
            refuse_degrees(origin.bounds, own.owner, advice)

    def extents(
        self, space: CoordinateSpace, names: Sequence[str]
    ) -> Iterator[tuple[Sequence[float], CoordinateSpace]]:
        """Yield the bounds of these layers and of `EXTENT`, where set, each with its space."""
        for name in filter(self._origins.__contains__, names):
            if self.algorithm.parameterDefinition(name).type() == "raster":
                origin, own = self.raster(name)
                yield origin.bounds, own
            else:
                yield from self.table(name).extents()
        if bounds := self.extent("EXTENT", space):
            yield bounds, space

    def table(self, name: str) -> VectorInput:
        """Open a vector input that need not have geometry."""
        return self.source(name, needs_geometry=False)

    def source(self, name: str, needs_geometry: bool = True) -> VectorInput:
        origin = self._origins.get(name)
        try:
            source = self._opened(name)
        except Exception as error:
            if error.args != ("unknown",):  # This is all that QGIS 3.40 says of such a layer.
                raise
            raise InputError(
                f"QGIS cannot open '{self.layer_name(name)}'. It does that when a coordinate is "
                "infinite or not a number, so delete those features or correct them."
            ) from None
        if source is None or origin is None:
            raise self._not_loaded(name)
        expressions = partial(
            self.algorithm.createExpressionContext, self.parameters, self.context, source
        )
        crs = source.sourceCrs() if origin.provider_crs is None else origin.provider_crs
        space = self.space(crs, f"The layer '{origin.name}'")
        layer = layers.vector.source.VectorInput(
            source, origin, space, expressions, self.job, needs_geometry
        )
        layer.point_table = self._point_tables.get(name)
        layer.is_replaced = name in self.outputs.replaced_inputs
        layer.below_limit = self.optional_number("BELOW_LIMIT")
        layer.missing_value = self.optional_number("MISSING_VALUE")
        layer.takes_missing_value = self.declares("MISSING_VALUE")
        return layer

    def _opened(self, name: str) -> QgsProcessingFeatureSource | None:
        """Return an input's feature source, which is opened once, since that may read it all."""
        if name in self._sources:
            return self._sources[name]
        origin, value = self._origins.get(name), self.parameters.get(name)
        source: QgsProcessingFeatureSource | None
        if points := self._point_tables.get(name):
            source = points.source(self.context)
        elif (
            origin and origin.selection and isinstance(value, QgsProcessingFeatureSourceDefinition)
        ):
            whole = QgsProcessingFeatureSourceDefinition(value)
            whole.selectedFeaturesOnly = False
            source = self.algorithm.parameterAsSource({name: whole}, name, self.context)
        else:
            source = self._get("Source", name)
        return self._sources.setdefault(name, source)

    def optional_source(self, name: str) -> VectorInput | None:
        """Open a vector input, or return None if it is unset or not a parameter of this tool."""
        return self.source(name) if self.is_set(name) else None

    def raster(self, name: str) -> tuple[RasterOrigin, CoordinateSpace]:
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

    def provenance(self) -> dict[str, str]:
        """Return the tool, its version and its settings, for an output's metadata.

        A layer is given by its name, since its source may hold a password.
        """
        settings: dict[str, object] = {}
        for definition in self.algorithm.parameterDefinitions():
            name, kind = definition.name(), definition.type()
            if name in self._origins:
                settings[name] = self._origins[name].name
            elif definition.isDestination() or name == "BACKEND":
                continue
            elif not self.is_set(name):
                if isinstance(default := definition.defaultValue(), int | float | str):
                    settings[name] = default
            elif (
                isinstance(formula := self.parameters[name], QgsProperty) and definition.isDynamic()
            ):
                settings[name] = formula.asExpression()
            elif isinstance(definition, QgsProcessingParameterField) and definition.allowMultiple():
                settings[name] = self.field_names(name)
            elif kind == "extent":
                settings[name] = self._get("Extent", name).toString()
            elif kind == "datetime":
                settings[name] = self.moment(name).toString("yyyy-MM-ddTHH:mm:ss")
            elif kind == "crs":
                settings[name] = self.crs(name).userFriendlyIdentifier()
            else:
                getter = {"number": self.number, "enum": self.choice, "boolean": self.flag}
                settings[name] = getter.get(kind, self.text)(name)
        return {
            "TOOL": f"gpu_geoproc:{self.algorithm.name()}",
            "TOOL_VERSION": release(),
            "TOOL_SETTINGS": json.dumps(settings, ensure_ascii=False),
        }

    def vector_output(self, name: str) -> Destination:
        return self.outputs.vector(name)

    def raster_output(self, name: str) -> RasterOutput:
        from .outputs import RasterOutput

        return RasterOutput(self.outputs.raster(name), self.provenance(), self.job)

    def raster_outputs_in(self, name: str, files: Sequence[str]) -> list[RasterOutput]:
        """Return a raster output for each of these file names in a folder output."""
        from .outputs import RasterOutput

        provenance = self.provenance()
        targets = self.outputs.rasters_in(name, files)
        return [RasterOutput(target, provenance, self.job) for target in targets]

    def write_report(self, name: str, html: str) -> None:
        self.outputs.write_text(name, html)

    def present(
        self,
        name: str,
        style: Callable[..., None] | None = None,
        *settings: object,
        subject: str | None = None,
        caption: str = "",
    ) -> None:
        """Say how an output is styled and named, if it was written and QGIS shows it.

        `style` is a function of `layers.styles`, and is called with the layer and the `settings`.
        A raster needs a `caption` to head its legend. `subject` is added to the layer's name, as in
        "Kriged: zinc", unless the user or a model gave a name. QGIS names a saved file after the
        file.
        """
        if subject is not None:
            self._subjects[name] = subject
        if style:
            words = [setting for setting in settings if isinstance(setting, str)]
            self._stylers[name] = layers.styles.loading.StylePostProcessor(
                lambda layer: style(layer, *settings), caption, words
            )

    @property
    def stylers(self) -> dict[str, StylePostProcessor]:
        """The styler of each output that was written, by its path or layer id."""
        results = self.outputs.results
        return {results[name]: styler for name, styler in self._stylers.items() if name in results}

    def commit(self) -> dict[str, str]:
        """Move the outputs to their destinations, and return their paths or layer ids by name."""
        self.outputs.apply_commit()
        for result, styler in self.stylers.items():
            styler.await_loading(self.context, result)
        results = self.outputs.results
        replaced = [place.result for place in self.outputs.replaced]
        self._names.give(results, self._subjects, self.unit, replaced)
        self.outputs.order_layers(results)
        return results
