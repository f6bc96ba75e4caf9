"""Rodinia's HotSpot grid, and traffic on the roads of Lima and Helsinki."""

import csv

import numpy as np
import pytest
from qgis.core import QgsProperty
from scipy.sparse import csr_matrix
from scipy.sparse.csgraph import dijkstra

from tests.support.lima import lima
from tests.support.qgis_helpers import column, dem_file, layer_of, rows


def test_hotspot_after_360_steps(tools, data, tmp_path):
    start, power, expected = (
        np.loadtxt(data / f"hotspot/{name}.csv", delimiter=",")
        for name in ("temp_64", "power_64", "expected_64_360steps")
    )
    grid = 5e5, 1, 0, 5e6, 0, -1
    found = tools.raster(
        "diffusion",
        INPUT=dem_file(tmp_path / "start.tif", start, grid),
        SOURCE_RASTER=dem_file(tmp_path / "power.tif", power, grid),
        CAPACITY=2.734375e-5,
        CONDUCTIVITY=0.1,
        LOSS=1 / 80,
        AMBIENT=80,
        TIME_STEP=1.458333e-7,
        DURATION=360 * 7 / 48e6,
    )
    assert "360 steps" in tools.log
    np.testing.assert_allclose(found.values, expected, atol=6e-7, rtol=0)


def test_limas_trips_all_arrive_by_the_fastest_routes(tools, data, tmp_path):
    given = lima(data, tmp_path) | {"DEPARTURE_PERIOD": 3600, "DURATION": 9000}
    found = tools.results("traffic", **given, OUTPUT_TRIPS=tmp_path / "trips.gpkg")
    statuses = column(found["OUTPUT_TRIPS"], "status")
    assert len(statuses) == 32_041 and set(statuses) == {"arrived", "same place"}
    assert layer_of(found["OUTPUT"]).featureCount() == 6095 and not found["GRIDLOCKED_COUNT"]

    links = list(csv.DictReader((data / "lima/link.csv").read_text().splitlines()))
    table = np.array(
        [
            [link[n] for n in ("from_node_id", "to_node_id", "length", "free_speed")]
            for link in links
        ],
        float,
    )
    nodes, ends = np.unique(table[:, :2], return_inverse=True)
    seconds = dijkstra(csr_matrix((table[:, 2] / table[:, 3] * 3600 / 5280, ends.reshape(-1, 2).T)))
    trips = np.array(
        rows(found["OUTPUT_TRIPS"], "origin", "destination", "duration", "delay"), float
    )
    trips = trips[~np.isnan(trips[:, 2])]
    least = seconds[tuple(np.searchsorted(nodes, trips[:, :2].T))]
    assert (trips[:, 2] - trips[:, 3]).sum() == pytest.approx(least.sum(), rel=0.01)


def test_helsinkis_wanderers_do_not_lock_the_town(cpu, data):
    roads = f"{data}/osm/helsinki.gpkg|layername=roads"
    found = cpu.results("traffic", INPUT=roads, DENSITY=0.15, DURATION=600)
    assert found["GRIDLOCKED_COUNT"] < 0.01 * found["VEHICLE_COUNT"]


def test_helsinkis_raw_roads_keep_their_vehicles(tools, data):
    given = {"INPUT": f"{data}/osm/helsinki.gpkg|layername=roads", "DENSITY": 0.05, "DURATION": 300}
    ways = {"SPEED": QgsProperty.fromExpression("if(highway = 'footway', 0, 40)")}
    found = tools.results("traffic", **given, **ways, INTERVAL=100, OUTPUT_POSITIONS="memory:")
    assert set(column(found["OUTPUT"], "road_id")) == set(range(1, 2505))
    seconds = column(found["OUTPUT_POSITIONS"], "second")
    assert [seconds.count(n) for n in (0, 100, 200, 300)] == [found["VEHICLE_COUNT"]] * 4
    assert "shorter than a cell" in tools.log and "outside the main network" in tools.log
