"""The job behind each page's picture."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import numpy as np
import processing
import shapely
from qgis.core import QgsMapLayer, QgsProperty, QgsRectangle, QgsVectorLayer
from qgis.PyQt.QtGui import QColor

from benchmarks.real_data import porto
from tests.support.lima import lima
from tests.support.qgis_helpers import dem_file, points, read_raster, saved, shapes, vector

from .maps import Panel, hillshade, markers, plain_areas, plain_lines, run

_COUNTRIES = "110m_admin_0_countries"


def _meuse(data: Path) -> QgsVectorLayer:
    table = np.loadtxt(data / "points/meuse.csv", delimiter=",", skiprows=1, usecols=(0, 1, 5))
    return points(table[:, :2], "EPSG:28992", zinc=table[:, 2].tolist())


def _flood_plain(samples: QgsVectorLayer) -> QgsVectorLayer:
    hull = shapely.concave_hull(shapely.MultiPoint(shapes(samples)), 0.3).buffer(120)
    return vector("Polygon", [hull.wkt], "EPSG:28992")


def _named(layer: QgsVectorLayer, name: str) -> QgsVectorLayer:
    """Results are named after their inputs."""
    layer.setName(name)
    return layer


def _natural_earth(data: Path, file: str, name: str, where: str = "") -> QgsVectorLayer:
    layer = QgsVectorLayer(f"{data}/naturalearth/ne_{file}.gpkg", name)
    layer.setSubsetString(where)
    return layer


def _land(data: Path) -> QgsMapLayer:
    return plain_areas(f"{data}/naturalearth/ne_{_COUNTRIES}.gpkg")


def buffer(data: Path) -> list[Panel]:
    codes = "iata_code IN ('LHR', 'JFK', 'NBO', 'GRU', 'JNB', 'DKR', 'SVO')"
    airports = _natural_earth(data, "10m_airports", "airports", codes)
    [rings] = run("multiringbuffer", "OUTPUT", INPUT=airports, RINGS=3, DISTANCE=500, UNITS=2)
    source = f"{data}/osm/helsinki.gpkg|layername=buildings"
    buildings = QgsVectorLayer(source, "buildings")
    [near] = run("buffer", "OUTPUT", INPUT=buildings, DISTANCE=10, DISSOLVE=True)
    near.renderer().symbol().setColor(QColor("#0072b2"))  # QGIS would choose one at random.
    world, town = (
        QgsRectangle(-95, -75, 70, 90),
        QgsRectangle(385_500, 6_671_600, 386_400, 6_672_500),
    )
    return [
        Panel(
            "True rings of 500 km, on a map in degrees", rings, [rings, _land(data)], extent=world
        ),
        Panel(
            "Within 10 m of Helsinki's buildings", near, [plain_areas(source), near], extent=town
        ),
    ]


def zones(data: Path) -> list[Panel]:
    countries = _natural_earth(data, _COUNTRIES, "countries", "CONTINENT IN ('Europe', 'Africa')")
    given = {"INPUT": countries, "ERASE": countries, "DISTANCE": 200, "UNITS": 5}
    [seas] = run("zones", "OUTPUT", **given)
    extent = QgsRectangle(2_300_000, 2_300_000, 5_000_000, 5_000_000)
    title = "The nearest coast within 200 nautical miles (not legal borders)"
    return [Panel(title, seas, [_land(data), seas], "EPSG:3035", extent)]


def idw(data: Path) -> list[Panel]:
    samples = _meuse(data)
    given = {"INPUT": samples, "MASK": _flood_plain(samples)}
    [zinc] = run("idw", "OUTPUT", **given, FIELD="zinc", NEIGHBORS=12)
    return [Panel("Zinc by the Meuse, in ppm", zinc, [markers(samples, "circle", 0.8), zinc])]


def visibility(data: Path) -> list[Panel]:
    dem = data / "dem/N44W072.hgt"
    summits = [(-71.3033, 44.2706), (-71.6444, 44.1608), (-71.4145, 44.506), (-71.0942, 44.1056)]
    towers = _named(points(summits, "EPSG:4326"), "towers")
    given = {"INPUT": dem, "OBSERVERS": towers, "OBSERVER_HEIGHT": 30, "RELOCATE_DISTANCE": 300}
    [seen] = run("viewshed", "OUTPUT", **given, EXTENT="-71.75,-71.02,44.03,44.56")
    layers = [markers(towers), seen, hillshade(dem)]
    return [Panel("Four towers in the White Mountains", seen, layers, "EPSG:32619")]


def studies(data: Path) -> list[Panel]:
    """Two imagined wind farms."""
    dem = data / "dem/N44W072.hgt"
    rows = [
        (x + 0.004 * n, y + 0.004 * n) for x, y in ((-71.6, 44.6), (-71.4, 44.68)) for n in range(6)
    ]
    turbines = _named(points(rows, "EPSG:4326", farm=["West"] * 6 + ["East"] * 6), "turbines")
    given = {"INPUT": dem, "STRUCTURES": turbines, "GROUP_FIELD": "farm", "TIP_HEIGHT": 150}
    results = run("ztv", "OUTPUT", "OUTPUT_GROUPS", **given, MAX_DISTANCE=20_000)
    top, relief = markers(turbines, size=2), hillshade(dem)
    titles = "Twelve turbines of 150 m", "Which wind farms are seen"
    return [
        Panel(title, layer, [top, layer, relief], "EPSG:32619")
        for title, layer in zip(titles, results, strict=True)
    ]


def distances(data: Path) -> list[Panel]:
    airports = _natural_earth(data, "10m_airports", "airports")
    towns = _natural_earth(data, "10m_populated_places_simple", "towns")
    rivers = _natural_earth(data, "50m_rivers_lake_centerlines", "rivers")
    [links] = run("joinbynearest", "OUTPUT_LINES", INPUT=towns, INPUT_2=airports, UNITS=2)
    africa = QgsRectangle(-19, -36, 53, 38)
    given = {"INPUT": rivers, "EXTENT": africa, "MASK": _natural_earth(data, _COUNTRIES, "land")}
    [far] = run("distanceraster", "OUTPUT", **given, PIXEL_SIZE=0.15, UNITS=2)
    return [
        Panel("From each town to its nearest airport", links, [links, _land(data)], extent=africa),
        Panel("Distance to a major river", far, [plain_lines(rivers.source(), "#7fd4ff"), far]),
    ]


def roads(data: Path) -> list[Panel]:
    helsinki = f"{data}/osm/helsinki.gpkg|layername="
    homes = QgsVectorLayer(f"{helsinki}buildings", "buildings")
    spots = shapely.get_coordinates(shapely.centroid(shapes(homes)[5::60]))[:8]
    clinics = _named(points(spots, "EPSG:3067"), "clinics")
    given = {"NETWORK": f"{helsinki}roads", "SPEED": 5, "STRATEGY": 1}
    [walks] = run("networknearest", "OUTPUT", INPUT=homes, INPUT_2=clinics, **given)

    lines, ways, speeds = porto()
    columns = {"oneway": ways.tolist(), "maxspeed": np.nan_to_num(speeds, nan=30).tolist()}
    streets = vector("LineString", shapely.to_wkt(lines).tolist(), "EPSG:4326", **columns)
    stations = _named(
        points([(-8.64, 41.16), (-8.59, 41.175), (-8.61, 41.12)], "EPSG:4326"), "stations"
    )
    given = {"NETWORK": streets, "STRATEGY": 1, "SPEED": QgsProperty.fromField("maxspeed")}
    [areas] = run(
        "serviceareas",
        "OUTPUT",
        INPUT=stations,
        COSTS="2, 4, 6",
        MERGE=1,
        DIRECTION_FIELD="oneway",
        **given,
    )
    grey = plain_lines(saved(streets, "porto.gpkg"))
    return [
        Panel(
            "Minutes on foot, in Helsinki",
            walks,
            [markers(clinics), walks, plain_lines(f"{helsinki}roads")],
        ),
        Panel("Minutes by road, in Porto", areas, [markers(stations), areas, grey], "EPSG:32629"),
    ]


def cost(data: Path) -> list[Panel]:
    dem = data / "dem/N44W072.hgt"
    heights = read_raster(dem)
    slopes = np.hypot(*np.gradient(heights.values, 92.6, 66.3))
    costs = dem_file("minutes.tif", 0.012 * np.exp(3.5 * slopes), heights.transform, "EPSG:4326")
    starts = _named(
        points([(-71.7, 44.3), (-71.15, 44.45), (-71.3, 44.08)], "EPSG:4326"), "villages"
    )
    ends = points(
        np.random.default_rng(1).uniform((-71.8, 44.05), (-71.05, 44.55), (25, 2)), "EPSG:4326"
    )
    given = {
        "INPUT": starts,
        "COST": costs,
        "TARGET": ends,
        "EXTENT": QgsRectangle(-71.85, 44, -71, 44.6),
    }
    minutes, paths, cheapest = run(
        "costdistance", "OUTPUT", "OUTPUT_LINES", "OUTPUT_ALLOCATION", **given
    )
    white = plain_lines(saved(paths, "paths.gpkg"), "white")
    cheapest.setOpacity(0.5)
    return [
        Panel(
            "Minutes on foot from three villages",
            minutes,
            [markers(starts), white, minutes],
            "EPSG:32619",
        ),
        Panel(
            "The village that is quickest",
            cheapest,
            [starts, white, cheapest, hillshade(dem)],
            "EPSG:32619",
        ),
    ]


def kmeans(data: Path) -> list[Panel]:
    towns = _natural_earth(data, "10m_populated_places_simple", "towns")
    given = {"INPUT": towns, "EXTENT": "-25,45,35,71", "OUTPUT": "memory:"}
    towns = _named(processing.run("native:extractbyextent", given)["OUTPUT"], "towns")
    [groups] = run("kmeans", "OUTPUT", INPUT=towns, CLUSTERS=8)
    extent = QgsRectangle(2_500_000, 1_200_000, 7_300_000, 5_600_000)
    title = "Towns in and near Europe, in eight clusters"
    return [Panel(title, groups, [groups, _land(data)], "EPSG:3035", extent)]


def kriging(data: Path) -> list[Panel]:
    samples = _meuse(data)
    given = {"INPUT": samples, "MASK": _flood_plain(samples)}
    layers = run("kriging", "OUTPUT", "OUTPUT_VARIANCE", **given, FIELD="zinc", TRANSFORM=1)
    top, titles = markers(samples, "circle", 0.8), ("Zinc by the Meuse, in ppm", "Its variance")
    return [Panel(title, layer, [top, layer]) for title, layer in zip(titles, layers, strict=True)]


def heatmap(data: Path) -> list[Panel]:
    roads = f"{data}/osm/helsinki.gpkg|layername=roads"
    corners = processing.run("native:extractvertices", {"INPUT": roads, "OUTPUT": "memory:"})
    [heat] = run(
        "heatmap", "OUTPUT", INPUT=_named(corners["OUTPUT"], "vertices"), RADIUS=60, OUTPUT_VALUE=2
    )
    return [Panel("Bends and junctions of Helsinki's streets", heat, [heat, plain_lines(roads)])]


def radio(data: Path) -> list[Panel]:
    """Follow the recipe in radio.md."""
    dem = data / "dem/N44W072.hgt"
    link = {"INPUT": dem, "FREQUENCY_MHZ": 800, "POWER_DBM": 30, "THRESHOLD_DBM": -100}
    link["MAX_DISTANCE"] = 25_000
    [masts] = run("siting", "OUTPUT", **link, GAIN_DBI=6, COUNT=8)
    given = {"INPUT": masts, "COUNT": 2, "DELTA_X": 0, "OUTPUT": "memory:"}
    sectors = processing.run("native:arraytranslatedfeatures", given)["OUTPUT"]
    name = "'Mast ' || rank || ', ' || (120 * instance) || '°'"
    given = {"INPUT": sectors, "FIELD_NAME": "name", "FIELD_TYPE": 2, "FORMULA": name}
    sectors = processing.run("native:fieldcalculator", given | {"OUTPUT": "memory:"})["OUTPUT"]
    levels, servers = run(
        "radiocoverage",
        "OUTPUT",
        "OUTPUT_SERVER",
        **link,
        TRANSMITTERS=_named(sectors, "sectors"),
        GAIN_DBI=15,
        AZIMUTH=QgsProperty.fromExpression("120 * instance"),
        BEAMWIDTH=65,
        TILT=3,
        VERTICAL_BEAMWIDTH=12,
    )
    top, relief = markers(sectors), hillshade(dem)
    return [
        Panel(title, layer, [top, layer, relief], "EPSG:32619")
        for title, layer in (("Eight masts of three sectors", levels), ("Who serves", servers))
    ]


def diffusion(data: Path) -> list[Panel]:
    """Three wells by a river, with a lens of clay between them."""
    row, column = np.indices((200, 200))
    river = np.where(abs(column - 25 - 12 * np.sin(row / 22)) < 2, 20.0, np.nan)
    is_clay = np.hypot((row - 95) / 45, (column - 115 - (row - 95) / 3) / 9) < 1
    wells = np.add([(700, 1400), (1500, 1100), (900, 500)], [500_000, 5_000_000])
    given = {
        "INPUT": dem_file("heads.tif", np.full(row.shape, 20.0), unit="m"),
        "CONDUCTIVITY_RASTER": dem_file("aquifer.tif", np.where(is_clay, 2.0, 200.0)),
        "FIXED_RASTER": dem_file("river.tif", river),
        "SOURCE_POINTS": (layer := points(wells, rate=[-500, -300, -400])),
    }
    top, panels = markers(layer, "circle", 2), []
    for band, days in (1, 30), (6, 180):
        [heads] = run(
            "diffusion",
            "OUTPUT",
            **given,
            SOURCE_FIELD="rate",
            CAPACITY=0.05,
            DURATION=180,
            TIME_UNIT=3,
            SNAPSHOTS=6,
        )
        panels.append(
            Panel(
                f"Heads after {days} days",
                heads,
                [top, heads],
                moment=f"2000-{band + 1:02}-01T00:00:00Z",
            )
        )
    return panels


def traffic(data: Path) -> list[Panel]:
    given = lima(data, Path()) | {"WARM_UP": 1800, "DURATION": 1800, "INTERVAL": 900}
    roads, vehicles = run("traffic", "OUTPUT", "OUTPUT_POSITIONS", **given)
    town = QgsRectangle(1_508_000, 986_000, 1_546_000, 1_024_000)
    centre = QgsRectangle(1_520_000, 999_000, 1_529_000, 1_008_000)
    streets = plain_lines(given["INPUT"])
    return [
        Panel("Lima, Ohio: 32,041 trips in an hour", roads, [roads], extent=town),
        Panel(
            "Its centre after 45 minutes",
            vehicles,
            [vehicles, streets],
            extent=centre,
            moment="2000-01-01T00:45:00Z",
        ),
    ]


PICTURES: dict[str, Callable[[Path], list[Panel]]] = {
    job.__name__: job
    for job in (
        buffer,
        zones,
        idw,
        kriging,
        heatmap,
        visibility,
        studies,
        radio,
        distances,
        roads,
        cost,
        kmeans,
        diffusion,
        traffic,
    )
}
