"""Short ways to declare parameters, each with its help, and those that several tools share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from qgis.core import (
    Qgis,
    QgsProcessingParameterBand,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsPropertyDefinition,
)

from .translation import tr

Parameter: TypeAlias = QgsProcessingParameterDefinition
ANY = Qgis.ProcessingSourceType.VectorAnyGeometry
POINTS = Qgis.ProcessingSourceType.VectorPoint
LINES = Qgis.ProcessingSourceType.VectorLine
POLYGONS = Qgis.ProcessingSourceType.VectorPolygon
TABLE = Qgis.ProcessingSourceType.Vector
BACKEND_TITLES = ["Automatic", "GPU", "CPU", "CPU, NumPy only"]
IN_UNITS, IN_CRS_UNITS = "(in the distance units)", "(in the CRS's units)"
AUTOMATIC_UNITS = "(Automatic: the CRS's own; metres on lon/lat, or if you choose Geodesic)"
"""The endings of titles that speak of units. A dialog that knows the layer names the unit."""


def described(parameter: Parameter, help_text: str) -> Parameter:
    """Give a parameter its help, and translate both texts. Every parameter passes through here."""
    parameter.setDescription(tr(parameter.description()))
    parameter.setHelp(tr(help_text))
    return parameter


def advanced(parameter: Parameter) -> Parameter:
    parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Advanced)
    return parameter


def required(parameter: Parameter) -> Parameter:
    parameter.setFlags(parameter.flags() & ~Qgis.ProcessingParameterFlag.Optional)  # type: ignore[operator]
    return parameter


def in_units(parameter: Parameter, ending: str = IN_UNITS) -> Parameter:
    """Have a length's title say what it is measured in."""
    parameter.setDescription(f"{parameter.description()} {tr(ending)}")
    return parameter


def label_of(parameter: Parameter) -> str:
    """Return a parameter's label for a message, without the ending that `in_units` gave it."""
    label = parameter.description()
    for ending in (IN_UNITS, IN_CRS_UNITS, AUTOMATIC_UNITS):
        label = label.removesuffix(f" {tr(ending)}")
    return label


def data_defined(parameter: Parameter, layer: str) -> Parameter:
    """Let a number vary by feature of the layer parameter that `layer` names."""
    template = QgsPropertyDefinition.StandardPropertyTemplate.Double
    parameter.setIsDynamic(True)
    parameter.setDynamicPropertyDefinition(
        QgsPropertyDefinition(parameter.name(), parameter.description(), template)
    )
    parameter.setDynamicLayerParameterName(layer)
    return parameter


def accepted_values(parameter: Parameter) -> str:
    """Say which values a number or a choice accepts, for an error message."""
    if isinstance(parameter, QgsProcessingParameterEnum):
        options = (f"{number} ({title})" for number, title in enumerate(parameter.options()))
        return f"Give {', '.join(options)}."
    if not isinstance(parameter, QgsProcessingParameterNumber):
        return ""
    limits = (("from", parameter.minimum()), ("up to", parameter.maximum()))
    words = "".join(f" {word} {limit:g}" for word, limit in limits if abs(limit) < 1e300)
    return f"Give a number{words}, with a point for decimals and no unit."


def source(
    name: str, title: str, help_text: str, *kinds: Qgis.ProcessingSourceType, optional: bool = False
) -> Parameter:
    return described(
        QgsProcessingParameterFeatureSource(name, title, list(kinds), optional=optional), help_text
    )


def raster(name: str, title: str, help_text: str, *, optional: bool = False) -> Parameter:
    return described(QgsProcessingParameterRasterLayer(name, title, optional=optional), help_text)


def band(title: str, help_text: str, layer: str, default: int | None = 1) -> Parameter:
    """Declare `BAND`, an optional band of the raster parameter that `layer` names."""
    parameter = QgsProcessingParameterBand("BAND", title, default, layer, optional=True)
    return described(parameter, help_text)


def extent(title: str, help_text: str) -> Parameter:
    return described(QgsProcessingParameterExtent("EXTENT", title, optional=True), help_text)


def sink(
    name: str,
    title: str,
    help_text: str,
    kind: Qgis.ProcessingSourceType = ANY,
    *,
    optional: bool = False,
    by_default: bool = False,
) -> Parameter:
    """Declare a vector output. An optional one is skipped, unless it is made `by_default`."""
    parameter = QgsProcessingParameterFeatureSink(
        name, title, kind, optional=optional, createByDefault=by_default or not optional
    )
    return described(parameter, help_text)


def raster_output(name: str, title: str, help_text: str, *, optional: bool = False) -> Parameter:
    parameter = QgsProcessingParameterRasterDestination(name, title, None, optional, not optional)
    return described(parameter, help_text)


def report(name: str, title: str, help_text: str, *, by_default: bool = True) -> Parameter:
    parameter = QgsProcessingParameterFileDestination(
        name, title, "HTML files (*.html)", optional=True, createByDefault=by_default
    )
    return described(parameter, help_text)


def field(
    name: str, title: str, help_text: str, layer: str = "INPUT", *, many: bool = False
) -> Parameter:
    """Declare an optional field. It may have any type, since CSV layers hold numbers as text."""
    parameter = QgsProcessingParameterField(
        name, title, None, layer, allowMultiple=many, optional=True
    )
    return described(parameter, help_text)


def number(
    name: str,
    title: str,
    help_text: str,
    default: float | None = None,
    least: float | None = None,
    most: float | None = None,
    *,
    whole: bool = False,
) -> Parameter:
    """Declare a number: an integer if the default is an int, and optional if there is none."""
    kinds = Qgis.ProcessingNumberParameterType
    kind = kinds.Integer if whole or isinstance(default, int) else kinds.Double
    parameter = QgsProcessingParameterNumber(name, title, kind, default, optional=default is None)
    if least is not None:
        parameter.setMinimum(least)
    if most is not None:
        parameter.setMaximum(most)
    return described(parameter, help_text)


def distance(
    name: str, title: str, help_text: str, default: float | None = None, least: float | None = 0
) -> Parameter:
    """Declare a distance in the units that `UNITS` chooses.

    It is a plain number, because QGIS's own distance widget would show the layer's unit, which is
    not the one used on a layer in degrees.
    """
    return in_units(number(name, title, help_text, default, least))


def choice(
    name: str, title: str, help_text: str, options: Sequence[str], default: int = 0
) -> Parameter:
    return described(
        QgsProcessingParameterEnum(name, title, list(map(tr, options)), defaultValue=default),
        help_text,
    )


def flag(name: str, title: str, help_text: str, default: bool = False) -> Parameter:
    return described(QgsProcessingParameterBoolean(name, title, default), help_text)


def text(name: str, title: str, help_text: str, default: str | None = None) -> Parameter:
    return described(
        QgsProcessingParameterString(name, title, default, optional=default is None), help_text
    )


def use_ellipsoid() -> Parameter:
    """Declare QGIS 4.2's name for the distance method, which the dialog does not show."""
    parameter = QgsProcessingParameterBoolean("USE_ELLIPSOID", "Use the ellipsoid", None, True)
    parameter.setFlags(parameter.flags() | Qgis.ProcessingParameterFlag.Hidden)
    return described(parameter, "If set, it chooses the geodesic or the planar method.")


def backend() -> Parameter:
    help_text = (
        "Automatic computes on the graphics card (GPU) where that is faster, and otherwise on the "
        "CPU. GPU fails if no card can be used. The CPU runs compiled code where it can. The "
        "choice NumPy only does without that, and is slower."
    )
    return advanced(choice("BACKEND", "Back end", help_text, BACKEND_TITLES))


def data_type(default: int = 0) -> Parameter:
    help_text = "Float32 keeps 7 digits. Float64 keeps 15, in a file twice the size."
    return advanced(
        choice("DATA_TYPE", "Output data type", help_text, ["Float32", "Float64"], default)
    )


def below_limit() -> Parameter:
    help_text = "A laboratory result such as <10 counts as this share of 10. One half is usual."
    return number(
        "BELOW_LIMIT", "Share to use for values under a detection limit", help_text, None, 0, 1
    )


def missing_value() -> Parameter:
    help_text = (
        "This value is treated as NULL. If unset, a code such as -9999 is treated as NULL when it "
        "lies far from the other values."
    )
    return number("MISSING_VALUE", "Value that means missing", help_text)


def measure(*, great_circle: bool = True) -> list[Parameter]:
    """Declare `UNITS` and `METHOD`, which `Run.measure` reads."""
    methods = ["Automatic", "Planar", "Geodesic"]
    units = ["Automatic", "Metres", "Kilometres", "Feet", "Miles", "Nautical miles"]
    method_help = (
        "Planar measures in the layer's coordinates, as QGIS's own tools do. Geodesic measures "
        "on the ground. Automatic is geodesic in degrees, and wherever the CRS's scale over the "
        "data is off by more than 1%."
    )
    if great_circle:
        methods.append("Great circle")
        method_help += " Great circle measures on a sphere, within about 0.5% of geodesic."
    units_help = (
        "Distances are typed and reported in these units. Automatic is the CRS's own unit, but "
        "metres on a CRS in degrees, or if you set the distance method to geodesic or great "
        "circle."
    )
    return [
        in_units(choice("UNITS", "Distance units", units_help, units), AUTOMATIC_UNITS),
        advanced(choice("METHOD", "Distance method", method_help, methods)),
    ]
