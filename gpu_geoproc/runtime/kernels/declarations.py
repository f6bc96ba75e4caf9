"""Checks a kernel's arguments against its C++ declaration, and packs them.

A kernel takes them as raw bytes, so a wrong order or type would give wrong numbers in silence.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_ELEMENTS = {
    "double": "float64",
    "double2": "float64",
    "float2": "float32",
    "float": "float32",
    "bool": "bool",
    "u8": "uint8",
    "int": "int32",
    "unsigned": "uint32",
    "i64": "int64",
    "unsigned long long": "uint64",
}
_KERNEL = re.compile(r"^KERNEL\s+(?:ROOM_FOR\(\d+\)\s+)?(\w+)\(([^)]*)\)", re.MULTILINE)
# A struct's data members come before its first function. No template is passed to a kernel.
_STRUCT = re.compile(r"(?<!>\n)^struct (?:alignas\(\d+\) )?(\w+) \{((?:[^(){};]+;)*)", re.MULTILINE)
_TYPE = re.compile(r"\s*(unsigned long long|\w+)(.*)", re.DOTALL)
_DECLARATOR = re.compile(r"\s*([*&]?)\s*(\w+)(?:\[(\w+)\])?")

AddressOf = Callable[[Any], int | None]


class Struct:
    """A C++ struct that is passed to a kernel by value, with the declaration's field names.

    A field is a number, a device array, None for a null pointer, a `Struct`, or a list of those for
    an array. A struct does not change once made, so it is checked and packed only once.
    """

    def __init__(self, **fields: object) -> None:
        self.fields = fields
        self.packed: dict[str, Any] = {}
        """The packed form for each C++ type that the struct has been passed as."""

    def replace(self, **changed: object) -> Struct:
        """Return a copy with some fields replaced."""
        return Struct(**self.fields | changed)


@dataclass(frozen=True)
class Variable:
    """The declared type of a kernel's parameter, or of a struct's member."""

    type: str
    is_pointer: bool
    length: int | None
    """The number of elements if the member is an array, or else None."""


class Declarations:
    """The kernels and structs of one source file, with its includes in place."""

    def __init__(self, source: str) -> None:
        source = re.sub(r"//.*|\bconst\b|__restrict__", "", source)
        self._constants = dict(re.findall(r"^#define (\w+) (\d+)\s*$", source, re.MULTILINE))
        self._structs = {
            name: self._variables(members.split(";")[:-1])
            for name, members in _STRUCT.findall(source)
        }
        self._dtypes: dict[str, set[np.dtype[Any]]] = {}
        self.kernels = {
            name: self._variables(parameters.split(",")[2:])
            for name, parameters in _KERNEL.findall(source)
        }
        """Each kernel's parameters, without the first two, which are its range of work items."""

    def _variables(self, declarations: Sequence[str]) -> dict[str, Variable]:
        variables = {}
        for declaration in declarations:
            ((kind, declarators),) = _TYPE.findall(declaration)
            for declarator in declarators.split(","):
                if not (found := _DECLARATOR.match(declarator)):
                    raise TypeError(f"The declaration '{declaration.strip()}' needs a name.")
                mark, name, length = found.groups()
                count = int(self._constants.get(length) or length) if length else None
                variables[name] = Variable(kind, bool(mark), count)
        return variables

    def pack(self, kernel: str, arguments: Mapping[str, object], address: AddressOf) -> list[Any]:
        """Check a kernel's arguments, and return them as NumPy values in the declared order.

        The caller must keep the device arrays alive.
        """
        declared = self.kernels[kernel]
        _require_names(kernel, declared, arguments)
        return [
            self._value(f"{kernel}: {name}", variable, arguments[name], address)
            for name, variable in declared.items()
        ]

    def _value(self, where: str, variable: Variable, value: object, address: AddressOf) -> Any:
        if not isinstance(value, Struct) or variable.is_pointer:
            return next(self._words(where, variable, value, address))
        if variable.type not in value.packed:
            words = tuple(self._words(where, variable, value, address))
            value.packed[variable.type] = np.array([words], [("", word.dtype) for word in words])
        return value.packed[variable.type]

    def _words(
        self, where: str, variable: Variable, value: Any, address: AddressOf
    ) -> Iterator[np.generic]:
        """Yield a value as words of eight bytes each, so that a struct of them has no padding."""
        if variable.length is not None:
            if not isinstance(value, list) or len(value) != variable.length:
                raise TypeError(f"{where} must be a list of {variable.length}.")
            for item in value:
                yield from self._words(
                    where, Variable(variable.type, variable.is_pointer, None), item, address
                )
        elif variable.is_pointer:
            yield self._pointer(where, variable.type, value, address)
        elif variable.type == "i64" and isinstance(value, (int, np.integer, np.bool_)):
            yield np.int64(int(value))
        elif variable.type == "double" and isinstance(value, (float, int, np.floating, np.integer)):
            yield np.float64(float(value))
        elif variable.type in self._structs and isinstance(value, Struct):
            members = self._structs[variable.type]
            _require_names(where, members, value.fields)
            for name, member in members.items():
                yield from self._words(f"{where}.{name}", member, value.fields[name], address)
        else:
            raise TypeError(f"{where} is declared {variable.type}, and is given {value!r}.")

    def _pointer(self, where: str, pointee: str, array: Any, address: AddressOf) -> np.uint64:
        if array is None:
            return np.uint64(0)
        if (start := address(array)) is None or not array.flags.c_contiguous:
            raise TypeError(f"{where} must be a contiguous array on the device.")
        is_raw = pointee == "void" or (pointee in self._structs and array.dtype == np.uint8)
        if not is_raw and {array.dtype} != self._elements(pointee):
            raise TypeError(f"{where} points to {pointee}, and is given {array.dtype}.")
        return np.uint64(start)

    def _elements(self, kind: str) -> set[np.dtype[Any]]:
        """Return the NumPy types that make up a C++ type."""
        if kind not in self._dtypes:
            members = self._structs.get(kind, {}).values()
            inner = {dtype for member in members for dtype in self._elements(member.type)}
            self._dtypes[kind] = inner or {np.dtype(_ELEMENTS[kind])}
        return self._dtypes[kind]


def _require_names(where: str, declared: Mapping[str, object], given: Mapping[str, object]) -> None:
    if declared.keys() != given.keys():
        raise TypeError(f"{where} takes {', '.join(declared)}, and is given {', '.join(given)}.")
