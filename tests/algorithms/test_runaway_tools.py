"""Layers on which a tool could take far more memory or time than its input and its result."""

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsProcessingException, QgsProcessingFeedback

from gpu_geoproc.algorithms.proximity import _link_writers
from gpu_geoproc.compute import viewshed
from tests.support.counting import counted, peak_megabytes
from tests.support.qgis_helpers import UTM, column, dem_file, layer_of, points, read_raster, vector

CORNER = np.array([500_000, 5_000_000])
LONG_TEXT = " x" * 25_000


def track(vertices, **columns):
    """Return a line 1 km long, which runs along the middle of the first row of cells."""
    along = np.linspace([5, 5], [1005, 5], vertices)
    return vector("LineString", [shapely.LineString(CORNER + along).wkt], **columns)


def scattered(count, **columns):
    return points(CORNER + np.random.default_rng(0).uniform(0, 1000, (count, 2)), **columns)


def peak_of(tools, name, **parameters):
    """Return a tool's result and peak megabytes, after a first run has loaded its imports."""
    tools(name, **parameters)
    return peak_megabytes(lambda: tools(name, **parameters))


@pytest.fixture
def flat(tmp_path):
    return dem_file(tmp_path / "flat.tif", np.zeros((1, 101), np.float32))


def test_observers_along_a_line_share_its_geometry_and_its_name(cpu, flat):
    line = track(5000, name=[LONG_TEXT])
    given = {"OBSERVER_SPACING": 1, "OBSERVER_ID": "name", "MAX_DISTANCE": 1}
    counts, peak = peak_of(cpu, "viewshed", INPUT=flat, OBSERVERS=line, **given)
    assert peak < 20 and read_raster(counts).values.sum() == 1001


def test_a_spacing_that_passes_the_budget_is_refused(cpu, flat, monkeypatch):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "64")
    with pytest.raises(QgsProcessingException, match=r"200,001 observers.*OBSERVER_SPACING"):
        cpu("viewshed", INPUT=flat, OBSERVERS=track(2), OBSERVER_SPACING=0.005)


def test_a_join_copies_a_long_line_for_few_rows_at_once(cpu, tmp_path):
    given = {"INPUT": track(5000), "INPUT_2": scattered(1001), "NEIGHBORS": 1000}
    joined, peak = peak_of(cpu, "joinbynearest", **given, OUTPUT=tmp_path / "joined.gpkg")
    assert peak < 60 and column(joined, "n") == list(range(1, 1001))


def test_a_long_text_is_copied_for_few_rows_at_once(cpu, tmp_path):
    given = {"INPUT": scattered(1500), "INPUT_2": scattered(1, name=[LONG_TEXT])}
    joined, peak = peak_of(cpu, "joinbynearest", **given, OUTPUT=tmp_path / "joined.gpkg")
    assert peak < 60 and column(joined, "name") == [LONG_TEXT] * 1500


def test_trips_copy_a_long_road_and_a_long_name_for_few_rows_at_once(cpu, tmp_path):
    zones = points(np.add(CORNER, [(5, 5), (1005, 5)]), name=["a", "b"])
    demand = points([None] * 600, start=["a"] * 600, end=["b"] * 599 + [LONG_TEXT])
    given = {"ZONE_FIELD": "name", "ORIGIN_FIELD": "start", "DESTINATION_FIELD": "end"}
    given |= {"DURATION": 10, "OUTPUT_TRIPS": (trips := tmp_path / "trips.gpkg")}
    _, peak = peak_of(cpu, "traffic", INPUT=track(5000), ZONES=zones, DEMAND=demand, **given)
    lengths = [trip.geometry().length() for trip in layer_of(trips).getFeatures()]
    assert peak < 80 and np.isclose(lengths, 1000).sum() == 599


@pytest.mark.parametrize("name", ["joinbynearest", "intervisibility"])
def test_the_pairs_of_two_stacks_are_refused_with_their_number(
    cpu, flat, name, monkeypatch, tmp_path
):
    monkeypatch.setattr("gpu_geoproc.layers.vector.capacity.free_bytes", lambda _: 10**6)
    monkeypatch.setattr(_link_writers, "_ROWS_WORTH_COUNTING", 0)
    first, second = (points(np.add(CORNER, [(x, 5)] * 200)) for x in (5, 55))
    given = {"INPUT": first, "INPUT_2": second}
    if name == "intervisibility":
        given = {"INPUT": flat, "OBSERVERS": first, "TARGETS": second}
    with pytest.raises(QgsProcessingException, match=r"40,000 (rows.*TIES|lines.*MAX_DISTANCE)"):
        cpu(name, **given, OUTPUT=tmp_path / "pairs.gpkg")


@pytest.mark.parametrize("has_points", [False, True])
def test_siting_refuses_a_large_demand_before_it_makes_a_shortlist(
    cpu, has_points, monkeypatch, tmp_path
):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "64")
    monkeypatch.setattr(viewshed, "shortlist", lambda *_, **__: pytest.fail("It was made."))
    dem, options = str(tmp_path / "large.tif"), ["SPARSE_OK=YES", "TILED=YES"]
    with gdal.GetDriverByName("GTiff").Create(dem, 10_000, 10_000, options=options) as dataset:
        dataset.SetGeoTransform((500_000, 10, 0, 5_100_000, 0, -10))
        dataset.SetProjection(UTM)
    demand = points([CORNER + 5, CORNER + 99_995]) if has_points else None
    with pytest.raises(QgsProcessingException, match=r"100,000,000 cells.*EXTENT"):
        cpu("siting", INPUT=dem, DEMAND=demand, COUNT=1)


def test_a_large_mask_is_united_in_parts_between_which_a_cancel_stops(cpu, monkeypatch):
    monkeypatch.setattr("gpu_geoproc.layers.raster.mask._VERTICES_AT_ONCE", 500)
    centres = CORNER + np.random.default_rng(0).uniform(0, 1000, (300, 2))
    discs = shapely.buffer(shapely.points(centres), 35, quad_segs=2)
    mask = vector("Polygon", shapely.to_wkt(discs, rounding_precision=-1))
    given = {"INPUT": scattered(3), "MASK": mask, "PIXEL_SIZE": 7}
    found = cpu.raster("distanceraster", **given)
    is_inside = shapely.intersects_xy(shapely.union_all(discs), *found.centres().T)
    np.testing.assert_array_equal(~np.isnan(found.values.ravel()), is_inside)

    feedback = QgsProcessingFeedback()
    united = counted(monkeypatch, shapely, "union_all", lambda some: feedback.cancel() or len(some))
    with pytest.raises(QgsProcessingException, match="Cancelled"):
        cpu("distanceraster", **given, feedback=feedback)
    assert sum(united) < 100
