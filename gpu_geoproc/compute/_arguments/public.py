"""The `public` decorator, which checks the arguments of public functions and records."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import is_dataclass
from functools import cache, wraps
from numbers import Real
from operator import attrgetter
from typing import Any, TypeVar, cast

import numpy as np

from ...runtime.errors import InputError
from ...runtime.progress import cancellable
from .geoarrow import as_arrow_geometries

_Public = TypeVar("_Public", bound=Callable[..., Any])
_AMERICAN = {"neighbour": "neighbor", "centre": "center", "metre": "meter", "mitre": "miter"}
_HOW_TO_MAKE = {
    "Grid": "Grid.covering(bounds, cell), Grid.of_raster(dataset) or Grid(rows, columns, affine)",
    "Job": 'Job("cpu")',
    "Metric": "geodesy.GEODESIC, or give the argument that you meant by its name",
    "Frame": "geodesy.LONLAT, or leave it out and give `crs=`",
    "Observers": "Observers(*terrain.grid.position_of(points))",
    "StudyArea": "StudyArea.from_array(mask) or StudyArea.of_polygons(polygons, terrain.grid)",
    "Window": "StudyArea.from_array(mask) or StudyArea.of_polygons(polygons, terrain.grid)",
    "Terrain": "Terrain.from_array(heights, transform, crs=crs)",
}


def public(target: _Public) -> _Public:
    """Make a function or dataclass take American spellings, and check its arguments' types.

    It then reads Arrow's columns, and refuses the wrong kind of record or number. The checks
    follow from the names and annotations, so a new argument needs nothing more.
    """
    if not isinstance(target, type):
        return cast(_Public, _checked(target))
    record = cast(Any, target)
    record.__init__ = _checked(record.__init__)
    for name in [*record.__dataclass_fields__, *vars(record)]:
        if _american(name) != name:
            alias = property(attrgetter(name), doc=f"The American spelling of `{name}`.")
            setattr(record, _american(name), alias)
    return cast(_Public, record)


def _american(name: str) -> str:
    for british, american in _AMERICAN.items():
        name = name.replace(british, american)
    return name


def _checked(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that its arguments are checked, and its job's monitor can cancel it."""
    names = list(inspect.signature(function).parameters)
    spellings = {_american(name): name for name in names if _american(name) != name}

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        # The American name wins, since `dataclasses.replace` also passes the old value.
        for american in spellings.keys() & kwargs.keys():
            kwargs[spellings[american]] = kwargs.pop(american)
        args = (*map(accepted, names, args), *args[len(names) :])
        kwargs = {name: accepted(name, value) for name, value in kwargs.items()}
        _require_one_order(dict(zip(names, args, strict=False)) | kwargs)
        job = kwargs.get("job")
        with cancellable(job.monitor.cancelled) if job else nullcontext():
            return function(*args, **kwargs)

    def accepted(name: str, value: Any) -> Any:
        annotation = function.__annotations__.get(name)
        if annotation in ("int", "float", "int | None", "float | None"):
            return _as_number(name, value, annotation)
        if (kinds := _records_of(function).get(name)) and not isinstance(value, kinds):
            raise InputError(_mistake(name, value, kinds[0]))
        return as_arrow_geometries(value, name)

    return call


def _require_one_order(arguments: dict[str, Any]) -> None:
    """Refuse a pandas column that has the geometries' index in another order.

    Rows are matched by position, so each geometry would get another row's value.
    """
    labelled = {n: value for n, value in arguments.items() if hasattr(type(value), "reindex")}
    frames = [value.index for value in labelled.values() if hasattr(type(value), "geometry")]
    for name, column in labelled.items():
        if hasattr(type(column), "geometry") or any(map(column.index.equals, frames)):
            continue
        if any(len(rows) == len(column) and rows.isin(column.index).all() for rows in frames):
            raise InputError(
                f"`{name}` has the geometries' index in another order. Give "
                f"`{name}.reindex(frame.index)`, or `{name}.to_numpy()` to match by position."
            )


def _as_number(name: str, value: Any, annotation: str) -> Any:
    if value is None and annotation.endswith("None"):
        return None
    if isinstance(value, np.ndarray | np.bool_) and value.size == 1:
        value = value.item()
    # NumPy counts its durations as integers, whatever their unit.
    if not isinstance(value, Real) or isinstance(value, np.timedelta64):
        raise InputError(f"`{name}` is a `{type(value).__name__}`. Give one plain number.")
    number: Any = value
    is_whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return int(number) if is_whole and annotation.startswith("int") else number


@cache
def _records_of(function: Any) -> dict[str, tuple[type, ...]]:
    """Return the types accepted by each argument that is annotated with one of our records."""
    found: dict[str, tuple[type, ...]] = {}
    for name, annotation in function.__annotations__.items():
        word = str(annotation).removesuffix(" | None")
        kind = function.__globals__.get(word)
        if isinstance(kind, type) and (is_dataclass(kind) or word == "Job"):
            # A planar metric never reads its frame, so None may stand there.
            is_optional = word != annotation or word == "Frame"
            found[name] = (kind, type(None)) if is_optional else (kind,)
    return found


def _mistake(name: str, value: object, kind: type) -> str:
    """Return the message for an argument of the wrong kind, with an example of the right one."""
    given, wanted = type(value), _name_of(kind)
    example = _HOW_TO_MAKE.get(kind.__name__, f"{wanted}(...)")
    fields = getattr(kind, "__dataclass_fields__", {})
    if (field := given.__name__.lower()) in fields:
        example = f"{wanted}({field}=...)"
    if (field := kind.__name__.lower()) in getattr(given, "__dataclass_fields__", {}):
        example = f"its `.{field}`"
    return f"`{name}` must be `{wanted}`, not `{_name_of(given)}`. Give {example}."


def _name_of(kind: type) -> str:
    """Return a class's name for a message. Most families have an `Options`, so those say whose."""
    _, in_compute, module = kind.__module__.rpartition(".compute.")
    if kind.__name__ == "Options" and in_compute:
        return f"{module.split('.')[0]}.Options"
    return kind.__name__
