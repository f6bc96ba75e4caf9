"""What was written against the release keeps working. Things may be added, and none taken away."""

import json
from pathlib import Path

import numpy as np
import processing
import pytest
import shapely
from qgis.core import QgsProcessingModelAlgorithm

from tests.release import surface
from tests.support import answers
from tests.support.qgis_helpers import column, dem_file, points, read_raster, rows, shapes

HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "surface.json").read_text())
# CHANGELOG.md has the upgrade step for each default that has changed.
NEW_DEFAULTS = {"REFRACTION": {"default": None}}
NEW_PYTHON_DEFAULTS = {"refraction": "nan"}


ANY_GEOMETRY = -1  # It takes points, lines and polygons, which are 0 to 2.


def changes_to_parameter(then, now):
    """A parameter may come to accept more, and nothing else."""
    still_fits = {
        "min": lambda old, new: new == old or new <= old,
        "max": lambda old, new: new == old or new >= old,
        "options": lambda old, new: new[: len(old)] == old,
        "data_types": lambda old, new: (
            set(old) <= set(new) or (ANY_GEOMETRY in new and max(old) < 3)
        ),
        "is_optional": lambda old, new: new or not old,
        "is_dynamic": lambda old, new: new or not old,
    }
    return [
        key
        for key, old in then.items()
        if not still_fits.get(key, lambda old, new: old == new)(old, now[key])
    ]


def keeps_default(name, then, now):
    return then is None or now in (then, f"{then}.0", NEW_PYTHON_DEFAULTS.get(name, then))


def accepts_the_same_calls(then, now):
    if then is None or now is None:
        return then is None
    by_name = {name: rest for name, *rest in now}
    by_position = [argument[0] for argument in then if argument[1] != "KEYWORD_ONLY"]
    known = {argument[0] for argument in then}
    return (
        by_position == [argument[0] for argument in now[: len(by_position)]]
        and all(
            name in by_name
            and kind == by_name[name][0]
            and keeps_default(name, default, by_name[name][1])
            for name, kind, default in then
        )
        and all(default is not None for name, _, default in now if name not in known)
    )


@pytest.mark.parametrize("name", RELEASED["tools"])
def test_a_tool_keeps_its_parameters_and_outputs(provider, name):
    then, now = RELEASED["tools"][name], surface.tools()[name]
    assert then["outputs"].items() <= now["outputs"].items()
    assert then["parameters"].keys() <= now["parameters"].keys()
    for key, parameter in now["parameters"].items():
        if key in then["parameters"]:
            assert not changes_to_parameter(
                then["parameters"][key] | NEW_DEFAULTS.get(key, {}), parameter
            ), key
        else:
            assert parameter["is_optional"] or parameter["default"] is not None, key


def test_the_settings_and_make_targets_remain(provider):
    now = surface.settings()
    for name, (default, options) in RELEASED["settings"].items():
        assert now[name][0] == default
        assert (now[name][1] or [])[: len(options or [])] == (options or [])
    assert set(RELEASED["make"]) <= set(surface.make_targets(HERE.parents[1]))


def test_public_python_names_take_the_same_calls():
    now = surface.python_names()
    assert not RELEASED["python"].keys() - now.keys()
    changed = [
        n for n, then in RELEASED["python"].items() if not accepts_the_same_calls(then, now[n])
    ]
    assert not changed


def test_a_break_would_be_noticed():
    first, second = ["a", "POSITIONAL_OR_KEYWORD", None], ["b", "POSITIONAL_OR_KEYWORD", "1"]
    assert accepts_the_same_calls([first], [first, second])
    for now in (
        [first],
        [second, first],
        [first, [*second[:2], "2"]],
        [first, second, ["c", *first[1:]]],
    ):
        assert not accepts_the_same_calls([first, second], now)
    then = {"default": 0, "options": ["a", "b"], "min": 0}
    assert not changes_to_parameter(then, {"default": 0, "options": ["a", "b", "c"], "min": -1})
    assert changes_to_parameter(then, {"default": 1, "options": ["b", "a"], "min": 1}) == list(then)


def run_model(name, **given):
    model = QgsProcessingModelAlgorithm()
    assert model.fromFile(str(HERE / f"models/{name}.model3"))
    outputs = {p.name(): "TEMPORARY_OUTPUT" for p in model.destinationParameterDefinitions()}
    return processing.run(model, outputs | given)


def test_the_released_mast_coverage(provider, tmp_path):
    masts = points(
        [(500_205, 5_000_205)] * 2, height=[30, 30], azimuth=[0, 90], beamwidth=[120, 120]
    )
    dem = dem_file(tmp_path / "plain.tif", np.zeros((41, 41)))
    results = run_model("mast_coverage", dem=dem, masts=masts, range=200)
    assert np.nanmax(read_raster(results["coverage"]).values) == 2
    assert column(results["sectors"], "visible_m2") == pytest.approx([np.pi * 200**2 / 3] * 2, 0.02)


def test_the_released_rainfall_surface(provider):
    sites = np.random.default_rng(0).uniform(0, 600, (30, 2))
    results = run_model(
        "rainfall_surface", gauges=points(sites, rain=sites[:, 0].tolist()), rain="rain"
    )
    found = read_raster(results["rainfall"])
    assert np.corrcoef(found.values.ravel(), found.centres()[:, 0])[0, 1] > 0.95
    assert column(results["residuals"], "observed") == sites[:, 0].tolist()


def test_the_released_nearest_facility(provider):
    homes, sites = [(1.5, 60), (0, 62.5), (30, 0)], [(0, 60), (0, 62)]
    given = {"places": points(homes, "EPSG:4326"), "facilities": points(sites, "EPSG:4326")}
    results = run_model("nearest_facility", **given, reach=100)
    kilometres = answers.distances(homes, sites, "geodesic").diagonal() / 1000
    assert rows(results["links"], "TargetID", "Distance") == [
        [1, pytest.approx(kilometres[0])],
        [2, pytest.approx(kilometres[1])],
        [None, None],
    ]
    (area,) = shapes(results["areas"])
    assert shapely.contains_xy(area, homes).tolist() == [True, True, False]
