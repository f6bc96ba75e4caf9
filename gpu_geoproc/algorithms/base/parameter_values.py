"""The values of a run's parameters, read from QGIS and checked."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qgis.core import (
    Qgis,
    QgsCoordinateReferenceSystem,
    QgsExpression,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
)
from qgis.PyQt.QtCore import QDateTime, QVariant

from ... import layers
from ...runtime.errors import InputError
from .number_lists import parse_numbers
from .parameters import accepted_values, label_of

if TYPE_CHECKING:
    from ...layers.crs.coordinates import CoordinateSpace
    from ...layers.crs.measure import Measure
    from ...layers.vector.source import DataDefinedNumber

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


def _plain(value: Any) -> Any:
    """Return a parameter's value in the form that QGIS and `_is_blank` understand."""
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


def _is_blank(value: object) -> bool:
    if isinstance(value, QgsProperty):
        return not value.isActive()
    return value is None or isinstance(value, QVariant) or (isinstance(value, str) and not value)


class ParameterValues:
    """Reads each parameter by its name, as plain data, and refuses what QGIS would misread."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        parameters: dict[str, Any],
        context: QgsProcessingContext,
        warn: Callable[[str], None],
    ) -> None:
        self.algorithm = algorithm
        self.parameters = {name: _plain(value) for name, value in parameters.items()}
        self.context = context
        self.warn = warn
        names = [name for name, value in self.parameters.items() if not _is_blank(value)]
        self.given = {name: self.parameters[name] for name in names if self.declares(name)}
        """The values of the parameters that are set."""
        # Processing ignores these without a word, and a ported script often has some.
        if unknown := [name for name in names if name not in self.given]:
            warn(
                f"This tool has no parameter {', '.join(unknown)}, so that is ignored. Its help "
                "lists the names."
            )

    def _get(self, kind: str, name: str, *extra: object) -> Any:
        return getattr(self.algorithm, f"parameterAs{kind}")(
            self.parameters, name, self.context, *extra
        )

    def title(self, name: str) -> str:
        """Return a parameter's label, for a message."""
        return label_of(self.algorithm.parameterDefinition(name))

    def declares(self, name: str) -> bool:
        return self.algorithm.parameterDefinition(name) is not None

    def is_set(self, name: str) -> bool:
        """Return whether this tool has the parameter, and the user gave it a value."""
        return name in self.given

    def choice(self, name: str) -> int:
        return int(self._get("Enum", name))

    def flag(self, name: str) -> bool:
        return bool(self._get("Boolean", name))

    def text(self, name: str) -> str:
        return str(self._get("String", name))

    def field_names(self, name: str) -> list[str]:
        """Return the field names that a parameter lists."""
        return [text for text in self._get("Strings", name) if text]

    def _require_number(self, name: str) -> None:
        """Refuse text that is no number. For an optional one, QGIS would use the default or 0."""
        given = self.parameters.get(name)
        if isinstance(given, QgsProperty) and given.isActive():
            self._require_constant(name, given)
        if isinstance(given, str) and given and not _NUMBER.fullmatch(given.strip()):
            fits = accepted_values(self.algorithm.parameterDefinition(name))
            raise InputError(f"'{self.title(name)}' is '{given}'. {fits}")

    def _require_constant(self, name: str, formula: QgsProperty) -> None:
        """Refuse an expression that varies by feature, and check that it gives a number."""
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

    def optional_number(self, name: str) -> float | None:
        """Return a number, or None if it is unset."""
        return self.number(name) if self.is_set(name) else None

    def number_or_nan(self, name: str) -> float:
        return self.number(name) if self.is_set(name) else math.nan

    def distance(self, name: str, measure: Measure) -> float | None:
        """Return a distance in the units that the measure computes in, or None if it is unset."""
        measure.check_units(self.title(name), given := self.optional_number(name))
        return measure.scaled(given)

    def numbers(self, name: str, advice: str = "", *, is_no_decimal: bool = False) -> list[float]:
        """Return a typed list of numbers, as `parse_numbers` reads it."""
        value = self.parameters.get(name)
        typed = " ".join(map(str, value)) if isinstance(value, list) else self.text(name)
        return parse_numbers(typed, self.title(name), advice, is_no_decimal=is_no_decimal)

    def data_defined(self, name: str, unset: float = math.nan) -> DataDefinedNumber:
        """Return a number that may vary by feature. `unset` stands in for a missing default."""
        value = self.parameters.get(name)
        default = self.algorithm.parameterDefinition(name).defaultValue()
        default = unset if default is None or isinstance(default, QVariant) else float(default)
        if isinstance(value, QgsProperty) and value.propertyType() != Qgis.PropertyType.Static:
            return layers.vector.source.DataDefinedNumber(
                self.title(name), default, QgsProperty(value) if value.isActive() else None
            )
        return layers.vector.source.DataDefinedNumber(
            self.title(name), self.number(name) if self.is_set(name) else default
        )

    def extent(self, name: str, space: CoordinateSpace) -> tuple[float, float, float, float] | None:
        """Return an extent as west, south, east and north in `space`, or None if it is unset."""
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
        """Return the coordinate space of a CRS. Messages call the thing that has it `owner`."""
        return layers.crs.coordinates.CoordinateSpace(crs, self.context.transformContext(), owner)
