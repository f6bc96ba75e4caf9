"""Intricate polygons, odd rasters, and runs whose refusal can be foreseen."""

from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from osgeo import gdal
from qgis.core import QgsProcessingException

from gpu_geoproc.compute import viewshed
from tests.support.counting import counted
from tests.support.qgis_helpers import UTM, column, dem_file, points, vector

CORNER = np.array([500_000, 5_000_000])
NUMPY_ONLY = 3


def spiky(count):
    """Return the corners of a star whose edges' boxes mostly overlap."""
    angles = np.arange(count) * 2 * np.pi / count
    radii = np.where(np.arange(count) % 2, 900, 20)
    return CORNER + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])


def scribble(count):
    return CORNER + np.random.default_rng(0).uniform(0, 1000, (count, 2))


def polygon(corners):
    return vector("Polygon", [shapely.to_wkt(shapely.Polygon(corners), rounding_precision=-1)])


def vertices_given_to(monkeypatch, name):
    return counted(monkeypatch, shapely, name, lambda some: shapely.get_num_coordinates(some).sum())


@pytest.fixture
def few_pairs(monkeypatch):
    monkeypatch.setattr("gpu_geoproc.compute._geometry.validity._MOST_PAIRS", 1e5)


@pytest.mark.usefixtures("few_pairs")
@pytest.mark.parametrize("repeats", [1, 2])
def test_geos_is_not_asked_about_a_spiky_polygon(cpu, monkeypatch, repeats):
    corners, places = spiky(3000).repeat(repeats, axis=0), np.add(CORNER, [(1, 1), (999, 30)])
    asked = vertices_given_to(monkeypatch, "is_valid")
    given = {"INPUT": points(places), "INPUT_2": polygon(corners), "BACKEND": NUMPY_ONLY}
    distances = column(cpu("joinbynearest", **given), "distance")
    expected = shapely.distance(shapely.points(places), shapely.Polygon(corners))
    assert distances == pytest.approx(expected) and sum(asked) < 3000


@pytest.mark.usefixtures("few_pairs")
def test_a_scribble_that_geos_is_not_asked_about_is_still_invalid(cpu):
    cpu("joinbynearest", INPUT=points([CORNER]), INPUT_2=polygon(scribble(3000)))
    assert "1 feature(s) have invalid geometry" in cpu.log


@pytest.mark.usefixtures("few_pairs")
def test_one_crossing_is_found_in_a_long_plain_ring(cpu):
    corners = spiky(6000)[1::2]
    corners[[5, 6]] = corners[[6, 5]]
    cpu("joinbynearest", INPUT=points([CORNER]), INPUT_2=polygon(corners))
    assert "1 feature(s) have invalid geometry" in cpu.log


@pytest.mark.usefixtures("few_pairs")
@pytest.mark.parametrize("corners", [spiky(3000), scribble(110)], ids=["spiky", "scribble"])
def test_an_intricate_mask_holds_what_a_ray_leaves_an_odd_number_of_times(
    cpu, corners, monkeypatch
):
    mended = vertices_given_to(monkeypatch, "make_valid")
    given = {"MASK": polygon(corners), "PIXEL_SIZE": 61, "BACKEND": NUMPY_ONLY}
    found = cpu.raster("distanceraster", INPUT=points([CORNER + 0.3]), **given)
    x, y = found.centres().T[..., None]
    (x1, y1), (x2, y2) = corners.T, np.roll(corners, 1, axis=0).T
    is_crossed = ((y1 > y) != (y2 > y)) & (x < x1 + (y - y1) / (y2 - y1) * (x2 - x1))
    np.testing.assert_array_equal(~np.isnan(found.values.ravel()), is_crossed.sum(axis=1) % 2)
    assert not sum(mended)


def test_a_mask_that_is_too_tangled_is_refused(cpu, monkeypatch):
    monkeypatch.setattr(shapely, "make_valid", lambda _: pytest.fail("It would take hours."))
    with pytest.raises(QgsProcessingException, match=r"crosses itself about [\d,]{7,} times"):
        cpu("distanceraster", INPUT=points([CORNER]), MASK=polygon(scribble(1500)))


def test_a_cell_that_gdal_does_not_read_is_no_height(cpu, tmp_path):
    flat = dem_file(tmp_path / "flat.tif", np.full((1, 101), 70, np.float32))
    gdal.Translate(fine := str(tmp_path / "fine.vrt"), flat, width=10_000, height=10_000).Close()
    corner = points([np.add(CORNER, (0.05, 0.0005))])
    other = points([np.add(CORNER, (0.05, 0.0025))])
    try:
        lines = cpu("intervisibility", INPUT=fine, OBSERVERS=corner, TARGETS=other)
    except QgsProcessingException as error:
        assert "GDAL gives no values for row 9,99" in str(error)
    else:  # Another version of GDAL may read it.
        assert column(lines, "end_elev") == [70]


@pytest.mark.parametrize("shape", [(1, 3000), (3000, 1)])
def test_a_narrow_raster_is_written_with_little_padding(cpu, shape, tmp_path):
    dem = dem_file(tmp_path / "narrow.tif", np.zeros(shape, np.float32))
    given = {"INPUT": points([CORNER + 5]), "REFERENCE": dem, "OUTPUT": tmp_path / "out.tif"}
    found = cpu.raster("distanceraster", **given)
    expected = np.hypot(*(found.centres() - CORNER - 5).T)
    np.testing.assert_allclose(found.values.ravel(), expected, rtol=1e-6)
    with gdal.Open(str(given["OUTPUT"])) as dataset:
        assert sorted(dataset.GetRasterBand(1).GetBlockSize()) == [16, 256]


def blank_dem(path, rows, columns):
    options = ["SPARSE_OK=YES", "TILED=YES"]
    with gdal.GetDriverByName("GTiff").Create(str(path), columns, rows, options=options) as dataset:
        dataset.SetGeoTransform((500_000, 10, 0, 5_100_000, 0, -10))
        dataset.SetProjection(UTM)
    return str(path)


@pytest.fixture
def no_shortlist(monkeypatch):
    monkeypatch.setattr(viewshed, "shortlist", lambda *_, **__: pytest.fail("It was made."))


@pytest.mark.usefixtures("no_shortlist")
def test_siting_refuses_viewsheds_that_cannot_be_stored_before_the_shortlist(
    cpu, monkeypatch, tmp_path
):
    monkeypatch.setenv("GPU_GEOPROC_MEMORY_MB", "64")
    disk = SimpleNamespace(disk_usage=lambda _: SimpleNamespace(free=100 << 20))
    monkeypatch.setattr("gpu_geoproc.runtime.scratch.shutil", disk)
    # There are 1,024 candidates, each with a bit for each of 2,048 x 2,048 cells.
    with pytest.raises(QgsProcessingException, match=r"viewsheds take about 512 MB"):
        cpu("siting", INPUT=blank_dem(tmp_path / "dem.tif", 2048, 2048), MAX_DISTANCE=1e6, COUNT=1)


@pytest.mark.usefixtures("no_shortlist")
def test_siting_refuses_a_radio_range_before_the_shortlist(cpu, tmp_path):
    given = {"THRESHOLD_DBM": -95, "FREQUENCY_MHZ": 900, "POWER_DBM": 30, "MAX_DISTANCE": 1e7}
    with pytest.raises(QgsProcessingException, match="range spans 100,001 cells"):
        cpu("siting", INPUT=blank_dem(tmp_path / "dem.tif", 2, 100_001), COUNT=1, **given)


@pytest.mark.parametrize("wall", [0, 99])
def test_only_visible_lines_count_against_the_disk(cpu, monkeypatch, tmp_path, wall):
    monkeypatch.setattr("gpu_geoproc.layers.vector.capacity.free_bytes", lambda _: 10**6)
    links = "gpu_geoproc.algorithms.visibility._links"
    monkeypatch.setattr(f"{links}._LINES_WORTH_SAMPLING", 0)
    dem = dem_file(tmp_path / "dem.tif", np.array([[0, 0, 0, wall, 0, 0]], np.float32))
    first, second = (points(np.add(CORNER, [(x, 5)] * 100)) for x in (5, 55))
    given = {"INPUT": dem, "OBSERVERS": first, "TARGETS": second, "VISIBLE_ONLY": True}
    if wall:
        assert not column(cpu("intervisibility", **given, OUTPUT=tmp_path / "a.gpkg"), "visible")
    else:
        with pytest.raises(QgsProcessingException, match="10,000 lines"):
            cpu("intervisibility", **given, OUTPUT=tmp_path / "a.gpkg")
