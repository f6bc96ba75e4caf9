"""Seeded inputs, made once and kept in a folder."""

from functools import cache

import numpy as np
import shapely
from osgeo import gdal, osr
from qgis.core import Qgis, QgsCoordinateReferenceSystem, QgsField

from gpu_geoproc.compute import Job, wkb
from gpu_geoproc.layers.vector.bulk.geopackage import GeoPackageWriter
from gpu_geoproc.layers.vector.columns import INTEGER, REAL, unique_fields
from gpu_geoproc.layers.vector.schema import Schema
from tests.support.answers import fractal

gdal.UseExceptions()

CRS, WEST, SOUTH, SIDE = "EPSG:32633", 485_000.0, 5_500_000.0, 30_000.0


@cache
def samples(count, clusters=0, seed=0):
    """Points in the square, uniform or in clusters 500 m wide (one deviation), and values."""
    random = np.random.default_rng([count, clusters, seed])
    points = random.uniform(0, SIDE, (count, 2))
    if clusters:
        hubs = np.random.default_rng(clusters).uniform(0.1 * SIDE, 0.9 * SIDE, (clusters, 2))
        points = hubs[random.integers(0, clusters, count)] + random.normal(0, 500, (count, 2))
    values = (
        100 + 30 * np.sin(points[:, 0] / 3000) + points[:, 1] / 500 + random.normal(0, 5, count)
    )
    return points + np.array([WEST, SOUTH]), values


def as_lonlat(points):
    return (points - [WEST, SOUTH]) / [72_000, 111_200] + [14.8, 49.6]


def worldwide(count, seed):
    random = np.random.default_rng(seed)
    return np.column_stack(
        [random.uniform(-180, 180, count), np.degrees(np.arcsin(random.uniform(-1, 1, count)))]
    )


class Inputs:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def layer(self, name, geometries, values, crs=CRS, kind=Qgis.WkbType.Point, **more):
        path = self._folder / f"{name}.gpkg"
        if not path.exists():
            fields = unique_fields(
                QgsField("id", INTEGER), *(QgsField(column, REAL) for column in ("value", *more))
            )
            writer = GeoPackageWriter(
                path, name, Schema(fields, kind, QgsCoordinateReferenceSystem(crs)), Job()
            )
            writer.write(geometries, [np.arange(len(values)), values, *more.values()])
            writer.finish()
            writer.close()
        return str(path)

    def points(self, count, clusters=0, seed=0):
        points, values = samples(count, clusters, seed)
        return self.layer(f"points_{count}_{clusters}_{seed}", wkb.from_points(points), values)

    def lonlat_points(self, count):
        points, values = samples(count)
        return self.layer(
            f"lonlat_{count}", wkb.from_points(as_lonlat(points)), values, "EPSG:4326"
        )

    def lines(self, count, vertices, in_degrees=False):
        starts, values = samples(count)
        walks = starts[:, None] + np.random.default_rng(0).normal(
            0, 40, (count, vertices, 2)
        ).cumsum(axis=1)
        walks, crs = (as_lonlat(walks), "EPSG:4326") if in_degrees else (walks, CRS)
        lines = wkb.Wkb.uniform([(wkb.LINESTRING, vertices)], walks)
        name = f"lines_{count}" + "_lonlat" * in_degrees
        return self.layer(name, lines, values, crs, Qgis.WkbType.LineString)

    def dem(self, columns, rows, kind=gdal.GDT_Float32):
        """Fractal terrain in 10 m cells. Beyond 4996 x 3088 it repeats, mirrored."""
        path = self._folder / f"dem_{columns}_{rows}.tif"
        if not path.exists():
            heights = fractal(min(rows, 3088), min(columns, 4996))
            heights = heights if kind == gdal.GDT_Float32 else heights.round().astype(np.int16)
            heights = np.pad(
                heights,
                [(0, rows - heights.shape[0]), (0, columns - heights.shape[1])],
                "symmetric",
            )
            with gdal.GetDriverByName("GTiff").Create(
                str(path), columns, rows, 1, kind, ["TILED=YES"]
            ) as dem:
                dem.SetGeoTransform((WEST, 10, 0, SOUTH + 10 * rows, 0, -10))
                dem.SetSpatialRef(osr.SpatialReference(QgsCoordinateReferenceSystem(CRS).toWkt()))
                dem.WriteArray(heights)
        return str(path)


def table(path, *names, most=-1):
    """Return the row count and the first rows' values; `geom` gives Shapely geometries."""
    with gdal.OpenEx(path) as dataset:
        layer = dataset.GetLayer(0)
        with dataset.ExecuteSQL(
            f'SELECT {",".join(names)} FROM "{layer.GetName()}" LIMIT {most}'
        ) as rows:
            found = [
                [
                    shapely.from_wkb(bytes(row.geometry().ExportToWkb())) if n == "geom" else row[n]
                    for n in names
                ]
                for row in rows
            ]
        return layer.GetFeatureCount(), *map(np.array, zip(*found, strict=True))
