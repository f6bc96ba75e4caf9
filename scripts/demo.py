"""Runs four tools through qgis_process on the sample data of QGIS and Matplotlib, and draws it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import shapely
from matplotlib.cbook import get_sample_data
from matplotlib.colors import LightSource
from osgeo import gdal, osr
from package import PLUGIN, install
from shapely.plotting import plot_line, plot_polygon

gdal.UseExceptions()
WORLD = Path(sys.prefix, "share/qgis/resources/data/world_map.gpkg")
COUNTRIES = "'FJI', 'NZL', 'RUS', 'ATA', 'BRA', 'NOR', 'IDN', 'MDG', 'CAN'"


def qgis_process(*arguments: str, inputs: dict[str, object] | None = None) -> str:
    done = subprocess.run(
        ["qgis_process", *arguments],
        input=json.dumps({"inputs": inputs}),
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return done.stdout


def run(tool: str, **inputs: object) -> None:
    answer = json.loads(qgis_process("run", f"{PLUGIN}:{tool}", "-", inputs=inputs))
    where = "CPU" if answer["results"]["BACKEND_USED"] == "numpy" else "GPU"
    print(f"{tool}: {inputs['OUTPUT']}, on the {where}", flush=True)


def save_points(name: str, points: Any, values: Any) -> None:
    features = [
        {
            "type": "Feature",
            "properties": {"value": value},
            "geometry": {"type": "Point", "coordinates": point},
        }
        for point, value in zip(points.tolist(), values.tolist(), strict=True)
    ]
    Path(name).write_text(json.dumps({"type": "FeatureCollection", "features": features}))


def prepare() -> None:
    """Write the Jacksboro fault DEM (USGS), points on it, and Natural Earth's countries."""
    sample = np.load(get_sample_data("jacksboro_fault_dem.npz", asfileobj=False))
    heights, step = sample["elevation"], float(sample["dx"])
    corner = np.array([sample["xmin"], max(sample["ymin"], sample["ymax"])])
    with gdal.GetDriverByName("GTiff").Create(
        "dem.tif", *heights.shape[::-1], 1, gdal.GDT_Int16
    ) as dem:
        dem.SetGeoTransform((corner[0], step, 0, corner[1], 0, -step))
        dem.SetProjection(osr.SRS_WKT_WGS84_LAT_LONG)
        dem.WriteArray(heights)
    cells = np.random.default_rng(0).integers(0, heights.shape, (4000, 2))
    points = corner + (cells[:, ::-1] + 0.5) * [step, -step]
    save_points("heights.geojson", points, heights[tuple(cells.T)])
    save_points("masts.geojson", points[:6], np.full(6, 40))

    def extract(name: str, query: str) -> None:
        Path(name).unlink(missing_ok=True)
        gdal.VectorTranslate(
            name, str(WORLD), SQLStatement=query, layerName=Path(name).stem
        ).Close()

    outline = "ST_Multi(ST_MakeValid(ST_SimplifyPreserveTopology(geom, 0.1)))"
    extract(
        "countries.gpkg",
        f"SELECT {outline} AS geom, name FROM countries WHERE iso_a3 IN ({COUNTRIES})",
    )
    extract("places.gpkg", "SELECT ST_PointOnSurface(geom) AS geom, name FROM countries")


def shapes(path: object) -> list[Any]:
    with gdal.OpenEx(str(path)) as dataset:
        layer = dataset.GetLayer("countries") or dataset.GetLayer(0)
        return [shapely.from_wkb(bytes(feature.geometry().ExportToWkb())) for feature in layer]


def raster(path: str) -> tuple[Any, tuple[float, ...]]:
    with gdal.Open(path) as dataset:
        x, width, _, y, _, height = dataset.GetGeoTransform()
        values = np.ma.masked_equal(
            dataset.ReadAsArray(), dataset.GetRasterBand(1).GetNoDataValue() or -1
        )
    return values, (x, x + width * values.shape[1], y + height * values.shape[0], y)


def draw() -> None:
    figure, axes = plt.subplots(
        2, 2, figsize=(13, 7.6), width_ratios=(1.75, 1), layout="constrained"
    )
    (buffers, surface), (links, seen) = axes
    land = shapely.MultiPolygon(list(shapely.get_parts(shapely.simplify(shapes(WORLD), 0.2))))
    for world in (buffers, links):
        plot_polygon(land, world, add_points=False, facecolor="#d5d5d0", edgecolor="none")
        world.set(xlim=(-180, 180), ylim=(-90, 90), aspect="equal")
    for shape in shapes("buffer.gpkg"):
        plot_polygon(shape, buffers, add_points=False, color="#0072b2", linewidth=0.6)
    plot_line(
        shapely.MultiLineString(list(shapely.get_parts(shapes("distances.gpkg")))),
        links,
        add_points=False,
        color="#d55e00",
        linewidth=0.7,
    )

    values, extent = raster("idw.tif")
    figure.colorbar(
        surface.imshow(values, extent=extent, cmap="terrain", aspect=1.25), label="metres"
    )
    values, extent = raster("dem.tif")
    seen.imshow(
        LightSource().hillshade(values.data, dx=75, dy=92), extent=extent, cmap="gray", aspect=1.25
    )
    values, extent = raster("viewshed.tif")
    image = seen.imshow(
        np.ma.masked_equal(values, 0), extent=extent, cmap="plasma", alpha=0.8, aspect=1.25
    )
    figure.colorbar(image, label="masts in sight", ticks=range(1, 7))
    seen.plot(*shapely.get_coordinates(shapes("masts.geojson")).T, "w^", markeredgecolor="k")

    titles = (
        "Buffer: 200 nautical miles, on the ellipsoid",
        "IDW: 4,000 spot heights, 12 nearest",
        "Distance matrix: each country's 3 nearest",
        "Viewshed: six 40 m masts, DEM in degrees",
    )
    for panel, title in zip(axes.flat, titles, strict=True):
        panel.set(title=title, xticks=[], yticks=[])
    figure.savefig("demo.png", dpi=100)


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    prepare()
    with tempfile.TemporaryDirectory() as profile:
        # A profile of its own, so that the user's is left alone.
        os.environ |= {
            "QGIS_CUSTOM_CONFIG_PATH": profile,
            "QGIS_PLUGINPATH": str(install(Path(profile, "plugins")).parent),
        }
        qgis_process("plugins", "enable", PLUGIN)
        run(
            "buffer",
            INPUT="countries.gpkg",
            DISTANCE=200,
            UNITS=5,
            SEGMENTS=16,
            OUTPUT="buffer.gpkg",
        )
        run(
            "idw",
            INPUT="heights.geojson",
            FIELD="value",
            NEIGHBORS=12,
            REFERENCE="dem.tif",
            OUTPUT="idw.tif",
        )
        run(
            "viewshed",
            INPUT="dem.tif",
            OBSERVERS="masts.geojson",
            OBSERVER_HEIGHT=40,
            OUTPUT="viewshed.tif",
        )
        run(
            "distancematrix",
            INPUT="places.gpkg",
            TARGET="places.gpkg",
            NEAREST_POINTS=3,
            OUTPUT_GEOMETRY=1,
            OUTPUT="distances.gpkg",
        )
    draw()
    print(f"The layers and demo.png are in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
