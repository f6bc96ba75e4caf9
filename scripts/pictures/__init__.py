"""The manual's pictures: real jobs, drawn by QGIS with the styles that the results load with."""
