"""Lima's network and demand, from their tables to the layers that a user would make of them."""

import csv

import shapely
from osgeo import gdal, ogr, osr
from qgis.core import QgsProperty


def _table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def lima(data, folder):
    """The parameters of `traffic`."""
    path = folder / "lima.gpkg"
    if not path.exists():
        lines = {row["geometry_id"]: row["geometry"] for row in _table(data / "lima/geometry.csv")}
        roads = [
            (lines[row["geometry_id"]], row["lanes"], row["free_speed"], row["dir_flag"])
            for row in _table(data / "lima/link.csv")
        ]
        nodes = [
            (shapely.Point(float(row["x_coord"]), float(row["y_coord"])).wkt, row["node_id"])
            for row in _table(data / "lima/node.csv")
        ]
        (crs := osr.SpatialReference()).ImportFromEPSG(3735)
        with gdal.GetDriverByName("GPKG").Create(str(path), 0, 0, 0, gdal.GDT_Unknown) as file:
            file.StartTransaction()
            for name, kind, fields, rows in (
                ("roads", ogr.wkbLineString, ("lanes", "mph", "way"), roads),
                ("nodes", ogr.wkbPoint, ("node_id",), nodes),
            ):
                layer = file.CreateLayer(name, crs, kind)
                layer.CreateFields([ogr.FieldDefn(field, ogr.OFTInteger) for field in fields])
                for text, *values in rows:
                    feature = ogr.Feature(layer.GetLayerDefn())
                    feature.SetGeometry(ogr.CreateGeometryFromWkt(text))
                    for number, value in enumerate(values):
                        feature.SetField(number, round(float(value)))
                    layer.CreateFeature(feature)
            file.CommitTransaction()

    return {
        "INPUT": f"{path}|layername=roads",
        "LANES": QgsProperty.fromField("lanes"),
        "SPEED": QgsProperty.fromExpression("mph * 1.609344"),
        "DIRECTION_FIELD": "way",
        "VALUE_FORWARD": "1",
        "VALUE_BACKWARD": "-1",
        "DEMAND": str(data / "lima/demand.csv"),
        "ORIGIN_FIELD": "orig_taz",
        "DESTINATION_FIELD": "dest_taz",
        "TRIPS_FIELD": "total",
        "ZONES": f"{path}|layername=nodes",
        "ZONE_FIELD": "node_id",
    }
