"""The names that results load with, which tell the runs of one tool apart."""

from __future__ import annotations

from collections.abc import Collection, Container, Mapping
from itertools import count
from typing import Any

from qgis.core import Qgis, QgsProcessingParameterEnum, QgsProperty

from .parameter_values import ParameterValues
from .prepared import PreparedInputs

_LONGEST_PART = 40


def number_text(value: float) -> str:
    return f"{value:,.10g}"


def shortened(text: str) -> str:
    """Put text on one line, and cut it to a length that suits a layer name."""
    text = " ".join(text.split())
    return text if len(text) <= _LONGEST_PART else f"{text[: _LONGEST_PART - 1]}…"


class ResultNames:
    """Builds the names of a run's output layers from its inputs and settings.

    `named_by` is the tool's `NAMED_BY`.
    """

    def __init__(
        self, values: ParameterValues, prepared: PreparedInputs, named_by: Mapping[str, str]
    ) -> None:
        self._algorithm = values.algorithm
        self._parameters = values.given
        self._context = values.context
        self._prepared = prepared
        self._named_by = named_by

    def shown(self, name: str) -> str:
        """Return a parameter's value for a layer name. A field or expression is in brackets."""
        if name in self._prepared.iterated:
            return shortened(self._prepared.iterated[name])
        if name in self._prepared.origins:
            return str(self._prepared.origins[name].name)
        value = self._parameters.get(name)
        may_vary = self._algorithm.parameterDefinition(name).isDynamic()
        if may_vary and isinstance(value, QgsProperty) and value.isActive():
            if value.propertyType() == Qgis.PropertyType.Field and not value.transformer():
                return f"[{value.field()}]"
            if value.propertyType() != Qgis.PropertyType.Static:
                return f"[{shortened(value.asExpression())}]"
        return self._constant(name, self._parameters)

    def _constant(self, name: str, parameters: dict[str, Any]) -> str:
        algorithm = self._algorithm
        given = (parameters, name, self._context)
        definition = algorithm.parameterDefinition(name)
        if definition.type() == "number":
            return number_text(algorithm.parameterAsDouble(*given))
        if isinstance(definition, QgsProcessingParameterEnum):
            return str(definition.options()[algorithm.parameterAsEnum(*given)].lower())
        if definition.type() == "boolean":
            return str(algorithm.parameterAsBoolean(*given))
        return shortened(", ".join(algorithm.parameterAsStrings(*given)))

    def _settings(self, unit: str) -> list[str]:
        """Return the words of the tool's `NAMED_BY` for the parameters that were changed."""
        words = []
        for name, wording in self._named_by.items():
            if name not in self._parameters:
                continue
            definition = self._algorithm.parameterDefinition(name)
            shown = self.shown(name)
            has_default = isinstance(definition.defaultValue(), int | float)
            if shown != (self._constant(name, {}) if has_default else ""):
                words.append(wording.format(shown, unit=unit))
        return words

    def give(
        self,
        results: Mapping[str, str],
        subjects: Mapping[str, str],
        unit: str,
        replaced: Collection[str],
    ) -> None:
        """Name the outputs that QGIS will load.

        `results` and `subjects` go by parameter. `replaced` holds the results that replaced data.
        """
        context = self._context
        for output, result in results.items():
            if not context.willLoadLayerOnCompletion(result):
                continue
            pending = context.layersToLoadOnCompletion()
            taken = {other.name for key, other in pending.items() if key != result}
            details = context.layerToLoadOnCompletionDetails(result)
            if not getattr(self._parameters.get(output), "destinationName", ""):
                parts = [subjects[output]] if output in subjects else []
                parts += self._settings(unit)
                features = map(self.shown, self._prepared.iterated)
                parts += [feature for feature in features if feature not in " ".join(parts)]
                if parts:
                    details.name = f"{details.name}: {', '.join(parts)}"
                # A result that replaces a layer's data may keep that layer's name.
                if result not in replaced:
                    taken |= self._prepared.layer_names
            details.name = _numbered(details.name or "", taken)


def _numbered(name: str, taken: Container[str | None]) -> str:
    """Return the name, or if that is taken the first free one of "name (2)", "name (3)"..."""
    names = (name if number == 1 else f"{name} ({number})" for number in count(1))
    return next(one for one in names if one not in taken)
