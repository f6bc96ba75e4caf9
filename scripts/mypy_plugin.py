"""Tells mypy what the stubs of QGIS and Shapely cannot, so that the source needs no casts."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mypy.plugin import ClassDefContext, FunctionContext, MethodContext, Plugin
from mypy.plugins.common import add_method_to_class
from mypy.types import AnyType, Instance, Type, TypeOfAny, UnionType, get_proper_type
from mypy.types_utils import remove_optional

# SIP marks every pointer as optional. These are never null on the objects that we call them on:
# valid layers, a started application, and a tool's own parameters. All others must be checked.
_NEVER_NULL = {
    "dataProvider",
    "legend",
    "model",
    "page",
    "providerMetadata",
    "rootGroup",
    "instance",
    "layerTreeRoot",
    "pageCollection",
    "parameterDefinition",
    "processingRegistry",
    "rootRule",
    "styleManager",
    "temporaryLayerStore",
    "undoStack",
}
# SIP returns an instance of the real subclass where C++ declares one of these base classes.
_DOWNCAST = {
    "QWidget",
    "QgsAbstractGeometry",
    "QgsAbstractProviderConnection",
    "QgsFeatureRenderer",
    "QgsMapLayerElevationProperties",
    "QgsMapLayerTemporalProperties",
    "QgsRasterRenderer",
    "QgsSymbol",
}


class _Plugin(Plugin):
    def get_method_hook(self, fullname: str) -> Callable[[MethodContext], Type] | None:
        if not fullname.startswith(("qgis.", "PyQt5.")):
            return None
        return partial(_pointer, is_never_null=fullname.rpartition(".")[2] in _NEVER_NULL)

    def get_function_hook(self, fullname: str) -> Callable[[FunctionContext], Type] | None:
        return _one_or_many if fullname.startswith("shapely.") else None

    def get_base_class_hook(self, fullname: str) -> Callable[[ClassDefContext], None] | None:
        return _make_fields_iterable if fullname == "PyQt5.sip.wrapper" else None


def _pointer(call: MethodContext, is_never_null: bool) -> Type:
    """Return the type that a method of QGIS or Qt really gives."""
    plain = get_proper_type(remove_optional(call.default_return_type))
    if isinstance(plain, Instance) and plain.type.name in _DOWNCAST:
        return AnyType(TypeOfAny.special_form)
    return plain if is_never_null else call.default_return_type


def _one_or_many(call: FunctionContext) -> Type:
    """Accept either one geometry or an array, since mypy cannot see which Shapely will return."""
    found = get_proper_type(call.default_return_type)
    if isinstance(found, UnionType) and any("ndarray" in str(kind) for kind in found.items):
        return AnyType(TypeOfAny.special_form)
    return found


def _make_fields_iterable(context: ClassDefContext) -> None:
    """Give `QgsFields` an `__iter__`, since mypy does not iterate through `__getitem__`."""
    if context.cls.name == "QgsFields":
        field: Instance = context.api.named_type("qgis._core.QgsField", [])
        iterator = context.api.named_type("typing.Iterator", [field])
        add_method_to_class(context.api, context.cls, "__iter__", [], iterator)


def plugin(version: str) -> type[Plugin]:
    return _Plugin
