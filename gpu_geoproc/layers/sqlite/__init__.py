"""SQL statements and R-trees, for writing GeoPackages. It needs neither QGIS nor GDAL."""
