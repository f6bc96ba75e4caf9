"""What saved models and scripts depend on, and the messages for bad input."""

import sys

import numpy as np
import pytest
from qgis.core import QgsApplication, QgsProcessingException, QgsProperty, QgsVectorLayer

from tests.support.qgis_helpers import dem_file, points, vector

SCREENS = dict.fromkeys(
    ["SURFACE", "OBSTACLES", "OBSTACLE_HEIGHT", "VOID_HEIGHT", "EXTENT", "MASK"]
)
SIGHT = SCREENS | {
    "MASK_OBSTACLES": True,
    "BAND": 1,
    "OBSERVER_HEIGHT": 1.6,
    "TARGET_HEIGHT": 0,
    "MAX_DISTANCE": None,
    "CURVATURE": True,
    "REFRACTION": None,
    "Z_FACTOR": None,
}
MEASURE = {"METHOD": 0, "UNITS": 0}
DEFAULTS = {
    "buffer": MEASURE | {"SIDE": 0, "DISSOLVE_FIELDS": None, "TOLERANCE": None},
    "multiringbuffer": MEASURE | {"DISTANCES": None},
    "idw": MEASURE
    | {"DISTANCE_COEFFICIENT": 2, "NEIGHBORS": 0, "MIN_POINTS": 1, "SMOOTHING": 0, "DATA_TYPE": 0}
    | dict.fromkeys(["FIELD", "EXTENT", "PIXEL_SIZE", "RADIUS", "REFERENCE", "MASK", "BARRIERS"]),
    "kriging": MEASURE
    | {"MODEL": 0, "RATIO": 1, "NEIGHBORS": 16, "TRANSFORM": 0}
    | dict.fromkeys(["NUGGET", "SILL", "RANGE", "RADIUS", "MISSING_VALUE", "TARGET_CRS"]),
    "heatmap": MEASURE
    | {"RADIUS": 100, "KERNEL": 0, "DECAY": 0, "OUTPUT_VALUE": 0}
    | dict.fromkeys(["RADIUS_FIELD", "WEIGHT_FIELD", "PIXEL_SIZE", "EXTENT", "MASK"]),
    "viewshed": SIGHT
    | {
        "MIN_DISTANCE": 0,
        "AZIMUTH_START": 0,
        "AZIMUTH_END": 360,
        "ANGLE_MIN": -90,
        "ANGLE_MAX": 90,
        "OUTPUT_TYPE": 0,
        "RUNS": 100,
        "SEED": 0,
    }
    | dict.fromkeys(["DEM_ERROR", "ERROR_RANGE", "RELOCATE_DISTANCE"])
    | dict.fromkeys(["OBSERVERS", "OBSERVER", "OBSERVER_ELEVATION", "OBSERVER_ID"]),
    "intervisibility": SIGHT
    | {"FREQUENCY_MHZ": None, "SNAP_TO_CELLS": True, "FRESNEL_SHARE": 0.6, "VISIBLE_ONLY": False},
    "visibilityindex": SIGHT | {"DIRECTIONS": 64, "DIRECTION": 0, "AS_SHARE": False},
    "ztv": SCREENS
    | {"VIEWER_HEIGHT": 2, "CURVATURE": True, "REFRACTION": None, "MASK_OBSTACLES": True}
    | dict.fromkeys(["STRUCTURES", "TIP_HEIGHT", "HUB_HEIGHT", "MAX_DISTANCE", "GROUP_FIELD"]),
    "skyline": SCREENS | {"STEP": 1, "OBSERVERS": None, "MAX_DISTANCE": None},
    "siting": SIGHT
    | dict.fromkeys(["CANDIDATES", "DEMAND", "WEIGHT_FIELD", "EXISTING", "COUNT", "SHARE"]),
    "radiocoverage": SCREENS
    | {"RECEIVER_HEIGHT": 1.5, "RECEIVER_GAIN": 0, "REFRACTION": None, "POLARIZATION": 0}
    | {"ANTENNA_HEIGHT": 30, "GAIN_DBI": 0, "LOSSES_DB": 0, "BEAMWIDTH": 360, "TILT": 0}
    | dict.fromkeys(["TRANSMITTERS", "MAX_DISTANCE", "THRESHOLD_DBM", "FREQUENCY_MHZ", "POWER_DBM"])
    | dict.fromkeys(["AZIMUTH", "VERTICAL_BEAMWIDTH", "RECEIVERS", "OUTPUT_RECEIVERS"]),
    "distancematrix": MEASURE | {"MAX_DISTANCE": None, "BEARING": False, "OUTPUT_GEOMETRY": 0},
    "joinbynearest": MEASURE | {"TIES": 0, "BEARING": False},
    "nearbysummary": MEASURE | {"DISTANCE": 1000, "FIELDS": None},
    "distanceraster": MEASURE
    | {"DATA_TYPE": 0}
    | dict.fromkeys(["EXTENT", "PIXEL_SIZE", "REFERENCE", "MASK", "TARGET_CRS", "MAX_DISTANCE"]),
    "zones": MEASURE | {"DISTANCE": 1000} | dict.fromkeys(["FIELD", "TOLERANCE", "ERASE"]),
    "diffusion": {"CAPACITY": 1, "LOSS": 0, "AMBIENT": 0, "SOURCE": 0, "SNAPSHOTS": 1}
    | dict.fromkeys(["DURATION", "TIME_STEP", "CONDUCTIVITY", "SOURCE_POINTS", "SOURCE_FIELD"])
    | {
        f"{n}_RASTER": None
        for n in ("CAPACITY", "CONDUCTIVITY", "LOSS", "AMBIENT", "SOURCE", "FIXED")
    },
    "traffic": {"LANES": 1, "SPEED": 50, "DEFAULT_DIRECTION": 2, "DURATION": 3600, "WARM_UP": 0}
    | {"SLOWDOWN": 0.2, "SEED": 0, "INTERVAL": 10}
    | dict.fromkeys(["DIRECTION_FIELD", "VALUE_FORWARD", "VALUE_BACKWARD", "VALUE_BOTH", "DENSITY"])
    | dict.fromkeys(["DEMAND", "ORIGIN_FIELD", "DESTINATION_FIELD", "TRIPS_FIELD", "ZONES"])
    | dict.fromkeys(["ZONE_FIELD", "DEPARTURE_PERIOD", "OUTPUT_TRIPS", "OUTPUT_POSITIONS"]),
    "kmeans": {"SEED": 0, "FIELDS": None, "STANDARDIZE": True, "METHOD": 1},
}
QGIS_OWN = {
    "buffer": "native:buffer",
    "multiringbuffer": "native:multiringconstantbuffer",
    "distancematrix": "qgis:distancematrix",
    "joinbynearest": "native:joinbynearest",
    "kmeans": "native:kmeansclustering",
}


def defaults_of(identifier):
    algorithm = QgsApplication.processingRegistry().algorithmById(identifier)
    return {
        parameter.name(): parameter.defaultValue() for parameter in algorithm.parameterDefinitions()
    }


@pytest.mark.parametrize("tool", DEFAULTS)
def test_names_and_defaults_are_fixed(provider, tool):
    expected = (
        (defaults_of(QGIS_OWN[tool]) if tool in QGIS_OWN else {}) | DEFAULTS[tool] | {"BACKEND": 0}
    )
    found = defaults_of(f"gpu_geoproc:{tool}")
    assert {name: found[name] for name in expected} == expected


def test_every_tool_and_parameter_has_help(provider):
    for tool in QgsApplication.processingRegistry().providerById("gpu_geoproc").algorithms():
        assert tool.shortHelpString() and tool.outputDefinition("BACKEND_USED")
        for parameter in tool.parameterDefinitions():
            assert parameter.help().endswith("."), (tool.name(), parameter.name())


def test_the_log_gives_method_back_end_and_times(cpu):
    assert cpu.results("buffer", INPUT=points([(5e5, 0)]), BACKEND=0)["BACKEND_USED"] == "numpy"
    for part in ("Method: planar. Distances are metres", "Back end: numpy", "Seconds: reading"):
        assert part in cpu.log


def good():
    return points([(500_005, 5_000_005), (500_015, 5_000_015)], z=[1.0, 2.0])


FAULTS = {
    "missing": (lambda: "/nowhere/at/all.gpkg", "not found|Could not load"),
    "broken": (lambda: QgsVectorLayer("/nowhere/at/all.gpkg"), "Could not load /nowhere"),
    "empty": (lambda: points([], z=[1.0]), "has no features"),
    "no CRS": (
        lambda: points([(500_005, 5_000_005)], "", z=[1.0]),
        "has no CRS.*Assign projection",
    ),
    "table": (lambda: vector("None", [None], z=[1.0]), "has no geometry"),
    "polygons": (
        lambda: vector("Polygon", ["POLYGON ((0 0, 1 0, 1 1, 0 0))"], z=[1.0]),
        "holds polygons.*Centroids",
    ),
    "multipoints": (
        lambda: vector("MultiPoint", ["MULTIPOINT ((0 0), (1 1))"], z=[1.0]),
        "Multipart to singleparts",
    ),
    "not degrees": (
        lambda: points([(500_005, 5_000_005)], "EPSG:4326", z=[1.0]),
        "probably metres",
    ),
}
ANY = ("polygons", "multipoints")
INPUTS = {
    ("buffer", "INPUT"): ("empty", "polygons", "multipoints"),
    ("idw", "INPUT"): ("polygons", "multipoints"),
    ("idwpoints", "TARGET"): (),
    ("viewshed", "OBSERVERS"): ("multipoints",),
    ("ztv", "STRUCTURES"): ("polygons", "multipoints"),
    ("skyline", "OBSERVERS"): ("multipoints",),
    ("siting", "CANDIDATES"): ("multipoints",),
    ("siting", "DEMAND"): ANY,
    ("distancematrix", "INPUT"): ANY,
    ("distancematrix", "TARGET"): ANY,
    ("joinbynearest", "INPUT"): ("empty", *ANY),
    ("joinbynearest", "INPUT_2"): ANY,
    ("nearbysummary", "INPUT"): ("empty", *ANY),
    ("nearbysummary", "TARGET"): ANY,
    ("distanceraster", "INPUT"): ANY,
    ("zones", "INPUT"): ANY,
    ("kmeans", "INPUT"): ("no CRS", "polygons", "multipoints"),
}


@pytest.mark.parametrize(
    ("tool", "name", "fault"),
    [
        (*place, fault)
        for place, harmless in INPUTS.items()
        for fault in FAULTS
        if fault not in harmless
    ],
)
def test_a_bad_layer_gets_a_plain_message(cpu, tmp_path, tool, name, fault):
    dem = dem_file(tmp_path / "dem.tif", np.zeros((3, 3)))
    given = {
        "INPUT": dem if tool in ("viewshed", "ztv", "skyline", "siting") else good(),
        "TIP_HEIGHT": 100,
        "TARGET": good(),
        "INPUT_2": good(),
        "FIELD": "z",
        name: FAULTS[fault][0](),
    }
    with pytest.raises(QgsProcessingException, match=FAULTS[fault][1]) as raised:
        cpu(tool, **given)
    assert "Traceback" not in str(raised.value)


@pytest.mark.parametrize(
    ("tool", "given", "message"),
    [
        ("idw", {"FIELD": "rain"}, "no field 'rain'. Its fields are: z"),
        ("idw", {}, "no Z coordinates"),
        ("idw", {"FIELD": "z", "PIXEL_SIZE": 0}, "pixel size is 0"),
        ("idw", {"FIELD": "z", "NEIGHBORS": 2, "MIN_POINTS": 3}, "minimum count"),
        ("buffer", {"DISSOLVE_FIELDS": ["rain"]}, "no field 'rain'"),
        ("buffer", {"DISTANCE": QgsProperty.fromField("rain")}, "no field 'rain'"),
        ("buffer", {"DISTANCE": QgsProperty.fromExpression("rain + 1")}, "no field 'rain'"),
        ("buffer", {"DISTANCE": QgsProperty.fromExpression("z +")}, "is not valid"),
        ("buffer", {"SIDE": 1}, "Only lines"),
        (
            "buffer",
            {"INPUT": points([(0, 0)], "EPSG:4326"), "METHOD": 1, "UNITS": 1},
            "are degrees, not metres",
        ),
        ("multiringbuffer", {"DISTANCES": "1, two"}, "Give numbers"),
        ("distancematrix", {"TARGET_FIELD": "rain"}, "no field 'rain'"),
        ("kmeans", {"FIELDS": ["rain"]}, "no field 'rain'"),
    ],
)
def test_a_bad_parameter_gets_a_plain_message(cpu, tool, given, message):
    with pytest.raises(QgsProcessingException, match=message) as raised:
        cpu(tool, **{"INPUT": good(), "TARGET": good()} | given)
    assert "Traceback" not in str(raised.value)


def test_a_viewshed_needs_observers_and_a_crs(cpu, tmp_path):
    with pytest.raises(
        QgsProcessingException, match=r"or one point as OBSERVER \('Single observer"
    ):
        cpu("viewshed", INPUT=dem_file(tmp_path / "a.tif", np.zeros((3, 3))))
    with pytest.raises(QgsProcessingException, match="has no CRS"):
        cpu(
            "viewshed",
            INPUT=dem_file(tmp_path / "b.tif", np.zeros((3, 3)), crs=""),
            OBSERVERS=good(),
        )


def test_without_a_crs_the_planar_method_works(cpu):
    assert cpu("buffer", INPUT=points([(0, 0)], ""), METHOD=1).extent().width() == 20


def test_a_missing_library_is_named_with_its_command(cpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    assert cpu("buffer", INPUT=good()).featureCount() == 2
    with pytest.raises(QgsProcessingException, match=r"needs Shapely 2.*install"):
        cpu("buffer", INPUT=vector("LineString", ["LINESTRING (0 0, 1 1)"]))
