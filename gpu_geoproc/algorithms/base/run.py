"""One run of a tool: its parameter values as plain data, its inputs and its outputs."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsExpression,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeatureSource,
    QgsProcessingFeedback,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
)
from qgis.PyQt.QtCore import QDateTime, QVariant

from ... import compute, layers
from ...runtime.errors import InputError
from ...runtime.settings import BACKENDS, Settings
from ...runtime.version import release
from .feedback import Feedback
from .number_lists import parse_numbers
from .parameters import IN_UNITS, what_fits
from .prepared import Prepared
from .result_names import ResultNames
from .translation import tr

if TYPE_CHECKING:
    from ...layers.crs.coordinates import CoordinateSpace
    from ...layers.crs.measure import Measure
    from ...layers.origin import RasterOrigin
    from ...layers.styles.loading import Styler
    from ...layers.vector.destination import Destination
    from ...layers.vector.source import DataDefinedNumber, VectorInput
    from .outputs import RasterOutput

_MEASURED = ("INPUT", "INPUT_2", "INPUT_RASTER", "TARGET", "REFERENCE", "MASK")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


def _plain(value: Any) -> Any:
    """Return a parameter's value in the form that QGIS and `Run.is_set` understand."""
    # QGIS would read a script's NumPy number as the default, or as 0.
    if type(value).__module__ == "numpy" and not value.ndim:
        return value.item()
    # The batch dialog gives a definition even for an output that was left blank.
    if isinstance(value, QgsProcessingOutputLayerDefinition):
        is_static = value.sink.propertyType() in (
            Qgis.PropertyType.Static,
            Qgis.PropertyType.Invalid,
        )
        if is_static and not str(value.sink.staticValue() or "").strip():
            return None
    return value


class Run:
    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        feedback: QgsProcessingFeedback,
        prepared: Prepared,
    ) -> None:
        from .outputs import Outputs

        self.algorithm = algorithm
        self.parameters = parameters = {name: _plain(value) for name, value in parameters.items()}
        self.context = context
        self._origins, self._point_tables = prepared.origins, prepared.point_tables
        monitor = Feedback(feedback)
        self.info, self.warn = monitor.info, monitor.warn
        # Processing ignores these without a word, and a ported script often has some.
        if unknown := [
            name for name in parameters if self.is_set(name) and not self.declares(name)
        ]:
            self.warn(
                f"This tool has no parameter {', '.join(unknown)}, so that is ignored. Its help "
                "lists the names."
            )
        backend = BACKENDS[self.choice("BACKEND") if self.declares("BACKEND") else 0]
        self.job = compute.Job(backend, monitor=monitor, settings=Settings.load(prepared.settings))
        self.outputs = Outputs(algorithm, parameters, context, self.job, self.is_set, prepared)
        self._stylers: dict[str, Styler] = {}
        self._subjects: dict[str, str] = {}
        given = {name: value for name, value in parameters.items() if self.is_set(name)}
        self._names = ResultNames(algorithm, given, context, prepared)
        self.shown = self._names.shown
        self.unit = ""
        """The symbol of the distances' unit, once `measure` has found it."""

    def _get(self, kind: str, name: str, *extra: object) -> Any:
        return getattr(self.algorithm, f"parameterAs{kind}")(
            self.parameters, name, self.context, *extra
        )

    def title(self, name: str) -> str:
        title = str(self.algorithm.parameterDefinition(name).description())
        return title.removesuffix(f" {tr(IN_UNITS)}")

    def layer_name(self, name: str) -> str:
        return self._names.shown(name)

    def declares(self, name: str) -> bool:
        return self.algorithm.parameterDefinition(name) is not None

    def is_set(self, name: str) -> bool:
        value = self.parameters.get(name)
        if isinstance(value, QgsProperty) and not value.isActive():
            return False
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

    def _require_number(self, name: str) -> None:
        """QGIS lets any text pass for an optional number, and reads it as the default or as 0."""
        given = self.parameters.get(name)
        if isinstance(given, QgsProperty) and given.isActive():
            self._require_constant(name, given)
        if isinstance(given, str) and given and not _NUMBER.fullmatch(given.strip()):
            fits = what_fits(self.algorithm.parameterDefinition(name))
            raise InputError(f"'{self.title(name)}' is '{given}'. {fits}")

    def _require_constant(self, name: str, formula: QgsProperty) -> None:
        expression, title = QgsExpression(formula.asExpression()), self.title(name)
        if expression.referencedColumns() or expression.needsGeometry():
            raise InputError(f"'{title}' cannot vary by feature in this tool. Give one number.")
        if formula.valueAsDouble(self.context.expressionContext())[1]:
            return
        problem = f"'{title}' is the expression {formula.asExpression()}, which gives no number"
        default = self.algorithm.parameterDefinition(name).defaultValue()
        if not isinstance(default, int | float):
            raise InputError(f"{problem}. Correct it, or leave the parameter unset.")
        self.warn(f"{problem}. The default, {default:g}, is used.")

    def integer(self, name: str) -> int:
        self._require_number(name)
        return int(self._get("Int", name))

    def number(self, name: str) -> float:
        self._require_number(name)
        if not math.isfinite(value := float(self._get("Double", name))):
            raise InputError(f"'{self.title(name)}' is {value}. Give a finite number.")
        return value

    def optional(self, name: str) -> float | None:
        return self.number(name) if self.is_set(name) else None

    def number_or_nan(self, name: str) -> float:
        return self.number(name) if self.is_set(name) else math.nan

    def distance(self, name: str, measure: Measure) -> float | None:
        """An optional distance, in the units that the measure computes in."""
        measure.check_units(self.title(name), given := self.optional(name))
        return measure.scaled(given)

    def numbers(self, name: str, advice: str = "", *, is_no_decimal: bool = False) -> list[float]:
        """`is_no_decimal` says that a lone 1,5 can only be two numbers."""
        value = self.parameters.get(name)
        typed = " ".join(map(str, value)) if isinstance(value, list) else self.text(name)
        return parse_numbers(typed, self.title(name), advice, is_no_decimal=is_no_decimal)

    def setting(self, name: str, unset: float = math.nan) -> DataDefinedNumber:
        """A parameter that may be data-defined."""
        value, default = (
            self.parameters.get(name),
            self.algorithm.parameterDefinition(name).defaultValue(),
        )
        default = unset if default is None or isinstance(default, QVariant) else float(default)
        if isinstance(value, QgsProperty) and value.propertyType() != Qgis.PropertyType.Static:
            return layers.vector.source.DataDefinedNumber(
                self.title(name), default, QgsProperty(value) if value.isActive() else None
            )
        return layers.vector.source.DataDefinedNumber(
            self.title(name), self.number(name) if self.is_set(name) else default
        )

    def extent(self, name: str, space: CoordinateSpace) -> tuple[float, float, float, float] | None:
        if not self.is_set(name):
            return None
        box = self._get("Extent", name)
        if box.isNull():
            raise InputError(
                "The extent cannot be read. Give it as xmin,xmax,ymin,ymax [EPSG:code]."
            )
        bounds = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
        # Asked for the CRS of bare numbers, QGIS prints errors from trying them as a layer's name.
        is_in_place = (moved := self._get("Extent", name, space.crs)) == box
        crs = space.crs if is_in_place else self._get("ExtentCrs", name)
        # QGIS swaps the sides of 170,-170, which people mean to run across the antimeridian.
        is_in_degrees = crs.mapUnits() == Qgis.DistanceUnit.Degrees
        if (
            is_in_degrees
            and 180 < box.width() < 360
            and re.match(r"\s*[\d.]+\s*,\s*-", self.text(name))
        ):
            bounds = bounds[2], bounds[1], bounds[0] + 360, bounds[3]
        if is_in_place:
            return bounds
        if space.world_width:
            return layers.crs.reprojection.bounds_on(space, bounds, self.space(crs, "The extent"))
        return moved.xMinimum(), moved.yMinimum(), moved.xMaximum(), moved.yMaximum()

    def point(self, name: str, crs: QgsCoordinateReferenceSystem) -> tuple[float, float]:
        point = self._get("Point", name, crs)
        return point.x(), point.y()

    def moment(self, name: str) -> QDateTime:
        if not (moment := self._get("DateTime", name)).isValid():
            raise InputError(f"'{self.title(name)}' cannot be read. Give one as 2030-06-01T08:00.")
        return moment

    def crs(self, name: str) -> QgsCoordinateReferenceSystem:
        if not (crs := self._get("Crs", name)).isValid():
            raise InputError(
                f"'{self.title(name)}' is no CRS that QGIS knows. Give one such as EPSG:32633."
            )
        return crs

    def space(self, crs: QgsCoordinateReferenceSystem, owner: str) -> CoordinateSpace:
        return layers.crs.coordinates.CoordinateSpace(crs, self.context.transformContext(), owner)

    def measure(self, space: CoordinateSpace) -> Measure:
        method, units = self.choice("METHOD"), self.choice("UNITS")
        if not method:
            for name in filter(self._origins.__contains__, _MEASURED):
                self._refuse_mislabelled_degrees(name)
        extents = self.extents(space, _MEASURED)
        measure = layers.crs.measure.Measure(space, method, units, self.job.monitor, extents)
        self.unit = measure.unit_symbol
        return measure

    def _refuse_mislabelled_degrees(self, name: str) -> None:
        from ...compute.geodesy.mixups import refuse_degrees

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
        """Yield the bounds of those of these layers that are given, and `EXTENT`, each with its
        map.
        """
        for name in filter(self._origins.__contains__, names):
            if self.algorithm.parameterDefinition(name).type() == "raster":
                origin, own = self.raster(name)
                yield origin.bounds, own
            else:
                yield from self.table(name).extents()
        if self.declares("EXTENT") and (bounds := self.extent("EXTENT", space)):
            yield bounds, space

    def table(self, name: str) -> VectorInput:
        return self.source(name, needs_geometry=False)

    def source(self, name: str, needs_geometry: bool = True) -> VectorInput:
        try:
            source, origin = self._feature_source(name), self._origins.get(name)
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
        if self.declares("BELOW_LIMIT"):
            layer.below_limit = self.optional("BELOW_LIMIT")
        if self.declares("MISSING_VALUE"):
            layer.missing_value, layer.takes_missing_value = self.optional("MISSING_VALUE"), True
        return layer

    def _feature_source(self, name: str) -> QgsProcessingFeatureSource | None:
        if points := self._point_tables.get(name):
            return points.source(self.context)
        return self._get("Source", name)

    def optional_source(self, name: str) -> VectorInput | None:
        """None if it is unset, or not one of this tool's parameters."""
        return self.source(name) if self.declares(name) and self.is_set(name) else None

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

    def record(self) -> dict[str, str]:
        """The tool, its version and its settings, for an output's metadata. A layer is given by
        its name, since its source may hold a password.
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
            elif kind == "field" and definition.allowMultiple():
                settings[name] = self.names(name)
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

        return RasterOutput(self.outputs.raster(name), self.record(), self.job)

    def output_folder(self, name: str) -> Path:
        return self.outputs.folder(name)

    def raster_outputs_in(self, name: str, files: Sequence[str]) -> list[RasterOutput]:
        """Return a raster output for each of these file names in a folder output."""
        from .outputs import RasterOutput

        provenance = self.record()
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
            self._stylers[name] = layers.styles.loading.Styler(
                lambda layer: style(layer, *settings), caption, words
            )

    def style(
        self, result: str, style: Callable[..., None], *settings: object, caption: str = ""
    ) -> None:
        self.present(self._output_of(result), style, *settings, caption=caption)

    def name(self, result: str, subject: str) -> None:
        self.present(self._output_of(result), subject=subject)

    def _output_of(self, result: str) -> str:
        return next(name for name, own in self.outputs.results.items() if own == result)

    @property
    def stylers(self) -> dict[str, Styler]:
        """The styler of each output that was written, by its path or layer id."""
        results = self.outputs.results
        return {results[name]: styler for name, styler in self._stylers.items() if name in results}

    def commit(self) -> dict[str, str]:
        """Move the outputs to their destinations, and return their paths or layer ids by name."""
        self.outputs.take_places()
        for result, styler in self.stylers.items():
            styler.await_loading(self.context, result)
        results = self.outputs.results
        replaced = [place.result for place in self.outputs.replaced]
        self._names.give(results, self._subjects, self.unit, replaced)
        self.outputs.order_layers(results)
        return results
