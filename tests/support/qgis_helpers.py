"""Making and reading real layers, and running tools on them."""

from dataclasses import dataclass

import numpy as np
import pytest
import shapely
from osgeo import gdal, gdal_array, osr
from qgis.core import (
    Qgis,
    QgsApplication,
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsField,
    QgsGeometry,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsVectorLayer,
)
from qgis.PyQt.QtCore import QDate, QMetaType, QVariant

gdal.UseExceptions()
UTM = "EPSG:32633"
TYPES = {
    int: QMetaType.Type.Int,
    float: QMetaType.Type.Double,
    str: QMetaType.Type.QString,
    QDate: QMetaType.Type.QDate,
}


def require_driver(name):
    if not gdal.GetDriverByName(name):
        pytest.skip(f"this GDAL has no {name} driver")


def crs_of(text):
    """QGIS does not read a compound code such as EPSG:32633+5715."""
    if text.startswith("EPSG") and "+" in text:
        reference = osr.SpatialReference()
        reference.SetFromUserInput(text)
        return QgsCoordinateReferenceSystem.fromWkt(reference.ExportToWkt(["FORMAT=WKT2"]))
    return QgsCoordinateReferenceSystem(text)


def vector(kind, wkts, crs=UTM, /, **columns):
    """A memory layer. A column's type is that of its first value that is not None."""
    layer = QgsVectorLayer(kind, "test", "memory")
    layer.setCrs(QgsCoordinateReferenceSystem(crs))
    kinds = {
        name: type(next(v for v in values if v is not None)) for name, values in columns.items()
    }
    layer.dataProvider().addAttributes(
        [QgsField(name, TYPES[kind]) for name, kind in kinds.items()]
    )
    layer.updateFields()
    for row, wkt in enumerate(wkts):
        feature = QgsFeature(layer.fields())
        feature.setAttributes([values[row] for values in columns.values()])
        if wkt:
            feature.setGeometry(QgsGeometry.fromWkt(wkt))
        assert layer.dataProvider().addFeature(feature)
    return layer


def points(coordinates, crs=UTM, **columns):
    wkts = [
        None if point is None else f"POINT ({float(point[0])!r} {float(point[1])!r})"
        for point in coordinates
    ]
    return vector("Point", wkts, crs, **columns)


def saved(layer, path):
    import processing

    return processing.run("native:savefeatures", {"INPUT": layer, "OUTPUT": str(path)})["OUTPUT"]


def not_filtering():
    context = QgsProcessingContext()
    context.setInvalidGeometryCheck(Qgis.InvalidGeometryCheck.NoCheck)
    return context


def layer_of(output):
    layer = output if isinstance(output, QgsVectorLayer) else QgsVectorLayer(str(output))
    assert layer.isValid()
    return layer


def rows(output, *names):
    features = layer_of(output).getFeatures()
    values = (
        [feature[name] for name in names] if names else feature.attributes() for feature in features
    )
    return [[None if isinstance(value, QVariant) else value for value in row] for row in values]


def column(output, name):
    return [value for (value,) in rows(output, name)]


def shapes(output):
    blobs = [
        feature.geometry().asWkb().data() or None for feature in layer_of(output).getFeatures()
    ]
    return shapely.from_wkb(np.array(blobs, object), on_invalid="ignore")


def dem_file(
    path, heights, transform=None, crs=UTM, nodata=None, scale=None, offset=None, unit=None
):
    """By default in 10 m cells, with its lower left corner at 500000, 5000000."""
    heights = np.asarray(heights)
    kind = gdal_array.NumericTypeCodeToGDALTypeCode(heights.dtype)
    with gdal.GetDriverByName("GTiff").Create(str(path), *heights.shape[::-1], 1, kind) as dataset:
        dataset.SetGeoTransform(
            transform or (500_000, 10, 0, 5_000_000 + 10 * len(heights), 0, -10)
        )
        dataset.SetProjection(crs_of(crs).toWkt(Qgis.CrsWktVariant.PreferredGdal))
        band = dataset.GetRasterBand(1)
        band.WriteArray(heights)
        for value, setter in (
            (nodata, band.SetNoDataValue),
            (scale, band.SetScale),
            (offset, band.SetOffset),
            (unit, band.SetUnitType),
        ):
            if value is not None:
                setter(value)
    return str(path)


@dataclass
class Raster:
    values: np.ndarray
    """float64, with NaN for nodata."""
    transform: tuple
    crs: str
    format: str
    type: str

    def centres(self):
        row, column = np.indices(self.values.shape).reshape(2, -1) + 0.5
        x, xc, xr, y, yc, yr = self.transform
        return np.column_stack([x + column * xc + row * xr, y + column * yc + row * yr])


def read_raster(path, number=1):
    with gdal.Open(str(path)) as dataset:
        band = dataset.GetRasterBand(number)
        values = np.where(
            band.GetMaskBand().ReadAsArray(), band.ReadAsArray().astype(float), np.nan
        )
        crs = QgsCoordinateReferenceSystem.fromWkt(dataset.GetProjection()).authid()
        return Raster(
            values,
            dataset.GetGeoTransform(),
            crs,
            dataset.GetDriver().ShortName,
            gdal.GetDataTypeName(band.DataType),
        )


class Tools:
    """Runs our tools, held to one back end, and keeps the last log."""

    def __init__(self, backend, folder):
        self.backend, self.folder, self.log, self.context = backend, folder, "", None

    def results(self, name, context=None, feedback=None, **parameters):
        import processing

        tool = QgsApplication.processingRegistry().algorithmById(f"gpu_geoproc:{name}")
        output = tool.parameterDefinition("OUTPUT")
        is_raster = output is not None and output.type() == "rasterDestination"
        defaults = {
            "BACKEND": {"gpu": 1, "cpu": 2, "numpy": 3}[self.backend],
            "OUTPUT": "TEMPORARY_OUTPUT" if is_raster else "memory:",
        }
        parameters = {
            key: str(v) if hasattr(v, "__fspath__") else v
            for key, v in (defaults | parameters).items()
        }
        feedback = feedback or QgsProcessingFeedback()
        try:
            return processing.run(
                f"gpu_geoproc:{name}",
                parameters,
                context=context or self.context,
                feedback=feedback,
            )
        finally:
            self.log = feedback.textLog()

    def __call__(self, name, **parameters):
        return self.results(name, **parameters)["OUTPUT"]

    def raster(self, name, **parameters):
        return read_raster(self(name, **parameters))


def algorithm(name):
    return QgsApplication.processingRegistry().createAlgorithmById(f"gpu_geoproc:{name}")
