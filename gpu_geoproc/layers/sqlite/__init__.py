"""Writes GeoPackage rows and R-trees straight into SQLite, without QGIS or GDAL."""
