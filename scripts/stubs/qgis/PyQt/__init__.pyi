"""QGIS forwards these modules to the PyQt that it was built with, and qgis-stubs lacks them."""
