"""The manual calls tools, parameters and options what the dialogs call them.

A label is in bold, with its id after it in a table. An option is in italics, after its number.
"""

import re
from pathlib import Path

import pytest
from qgis.core import Qgis, QgsApplication

from gpu_geoproc.algorithms.base.parameters import label_of

PAGES = {
    page.stem: re.sub(r"```.*?```", "```", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for page in (Path(__file__).parents[2] / "docs").glob("*.md")
    if page.stem not in ("architecture", "performance")
}
QGIS_CONTROLS = {
    "Advanced Parameters",
    "Edit Features In-Place",
    "GPU Geoprocessing",
    "Help",
    "Models > Open Existing Model",
    "Save to GeoPackage",
    "Settings > Options > Processing > Providers",
    "Style > Save as Default",
    "Styles",
    "Temporal Controller",
}


@pytest.fixture
def tools(provider):
    return QgsApplication.processingRegistry().providerById("gpu_geoproc").algorithms()


def path_of(tool):
    return f"{tool.provider().name()} > {tool.group()} > {tool.displayName()}"


def parameters_of(*tools):
    return [parameter for tool in tools for parameter in tool.parameterDefinitions()]


def settings():
    from processing.core.ProcessingConfig import ProcessingConfig

    return {(one.description, name) for name, one in ProcessingConfig.settings.items()}


def section_of(tool):
    """Return the text under the tool's name, up to the next heading of the same level."""
    heading = rf"^(#+) {re.escape(tool.displayName())}\n(.*?)(?=^\1 |\Z)"
    found = re.search(heading, PAGES[tool.PAGE], re.MULTILINE | re.DOTALL)
    assert found, f"{tool.PAGE}.md has no heading {tool.displayName()}"
    return found[2]


def bold(text):
    """Return the phrases in bold, apart from whole sentences, which are warnings."""
    phrases = re.findall(r"\*\*(.+?)\*\*", " ".join(text.split()))
    return {phrase for phrase in phrases if not phrase.endswith(".")}


def labels_with_ids(text):
    return set(re.findall(r"\*\*([^*]+)\*\* `([A-Z_\d]+)`", text))


def qgis_names():
    registry = QgsApplication.processingRegistry()
    return QGIS_CONTROLS | {tool.displayName() for tool in registry.algorithms()}


def test_each_tool_opens_with_steps_in_its_own_dialog(tools):
    others = qgis_names()
    for tool in tools:
        opening = re.split(r"^(?:\||```|#)", section_of(tool), flags=re.MULTILINE)[0]
        assert re.search(r"[.:]\n\n1\. .*\n2\. ", opening), tool.name()
        assert path_of(tool) in bold(opening), tool.name()
        own = {path_of(tool), *map(label_of, parameters_of(tool))}
        assert bold(opening) - own - others == set(), tool.name()


def test_a_tools_tables_pair_its_labels_with_its_ids(tools):
    for tool in tools:
        own = {(label_of(one), one.name()) for one in parameters_of(tool)}
        assert labels_with_ids(section_of(tool)) - own == set(), tool.name()


def test_rows_under_advanced_are_advanced(tools):
    for tool in tools:
        for rows in re.findall(r"^\| Advanced.*\n((?:\|.*\n)+)", section_of(tool), re.MULTILINE):
            for _, name in labels_with_ids(rows):
                flags = tool.parameterDefinition(name).flags()
                assert flags & Qgis.ProcessingParameterFlag.Advanced, (tool.name(), name)


def test_every_page_uses_labels_that_exist(tools):
    pairs = {(label_of(one), one.name()) for one in parameters_of(*tools)} | settings()
    known = {label for label, _ in pairs} | {*map(path_of, tools)} | qgis_names()
    for name, page in PAGES.items():
        assert bold(page) - known == set(), name
        assert labels_with_ids(page) - pairs == set(), name


def test_every_page_uses_options_that_exist(tools):
    choices = [one.options() for one in parameters_of(*tools) if one.type() == "enum"]
    known = {(str(number), text) for options in choices for number, text in enumerate(options)}
    known |= {("", text) for _, text in known}
    for name, page in PAGES.items():
        prose = re.sub(r"```|`[^`]*`|\*\*", "", page)
        assert set(re.findall(r"(?:\b(\d) )?\*([^*]+)\*", prose)) - known == set(), name
