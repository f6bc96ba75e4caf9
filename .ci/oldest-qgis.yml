# The oldest QGIS supported, with the NumPy 1 that Debian's and Flatpak's builds have.
name: gpu-geoproc-oldest
channels:
  - conda-forge
dependencies:
  - python=3.11
  - qgis=3.40
  - numpy<2
  - scipy
  - shapely>=2
  - pyproj
  - matplotlib-base
  - geographiclib
  - postgis
  - pytest
  - pip
  - pip:
      - pytest-qgis>=5,<6
      - pytest-xdist
      - hatchling
      - ziglang>=0.17,<0.18
      - distributed
      - psutil
