"""Describes what programs and saved models can depend on, as plain data.

`surface.json` is what this gives at the released commit, 7f6e662, for all that its manual and its
public docstrings show. A class whose arguments are null there is one that only the library makes.
"""

import dataclasses
import importlib
import inspect
import re

_PLAIN = bool, int, float, str, list


def tools():
    from qgis.core import QgsApplication

    provider = QgsApplication.processingRegistry().providerById("gpu_geoproc")
    return {
        tool.name(): {
            "parameters": {p.name(): parameter(p) for p in tool.parameterDefinitions()},
            "outputs": {output.name(): output.type() for output in tool.outputDefinitions()},
        }
        for tool in provider.algorithms()
    }


def parameter(definition):
    """Labels and help may change, and so may whether a parameter is advanced."""
    found = definition.toVariantMap()
    kept = ("default", "min", "max", "options", "parent_layer", "data_type", "data_types")
    described = {key: found[key] for key in (*kept, "allow_multiple") if key in found}
    # QGIS gives a NULL of its own for what is not set.
    described = {k: v if isinstance(v, _PLAIN) else None for k, v in described.items()}
    return described | {
        "type": definition.type(),
        "is_optional": bool(definition.flags() & definition.Flag.FlagOptional),
        "is_dynamic": definition.isDynamic(),
    }


def settings():
    from processing.core.ProcessingConfig import ProcessingConfig

    return {
        name: [setting.default, setting.options]
        for name, setting in ProcessingConfig.settings.items()
        if name.startswith("GPU_GEOPROC_")
    }


def make_targets(root):
    return re.findall(r"^([a-z][\w-]*):(?!=)", (root / "Makefile").read_text(), re.MULTILINE)


def python_names():
    """Each public name with its arguments, or None if it cannot be called."""
    from gpu_geoproc import compute

    found = {}
    for value in (compute, importlib.import_module("gpu_geoproc.runtime.errors")):
        describe(value.__name__, value, found)
    return found


def describe(path, value, found):
    found[path] = arguments(value)
    if inspect.ismodule(value):
        own = (n for n, v in vars(value).items() if getattr(v, "__module__", "") == value.__name__)
        names = getattr(value, "__all__", own)
    elif inspect.isclass(value) and not issubclass(value, Exception):
        names = dir(value)
        for field in dataclasses.fields(value) if dataclasses.is_dataclass(value) else ():
            found[f"{path}.{field.name}"] = None
    else:
        return
    for name in [name for name in names if not name.startswith("_")]:
        if f"{path}.{name}" not in found:
            describe(f"{path}.{name}", getattr(value, name), found)


def arguments(value):
    is_ours = getattr(value, "__module__", "").startswith("gpu_geoproc")
    if not callable(value) or not is_ours:
        return None
    if inspect.isclass(value) and issubclass(value, Exception):
        return None
    return [
        [p.name, p.kind.name, None if p.default is p.empty else default(p.default)]
        for p in inspect.signature(value).parameters.values()
    ]


def default(value):
    """An options record may gain fields, and its own defaults are pinned where it is described."""
    if dataclasses.is_dataclass(value) and type(value).__name__.endswith("Options"):
        return type(value).__name__
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
