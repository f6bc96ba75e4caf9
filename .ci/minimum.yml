# The oldest Python and libraries that pyproject.toml allows. No QGIS is built with them.
# GCC is here for its sanitizers.
name: gpu-geoproc-minimum
channels:
  - conda-forge
dependencies:
  - python=3.10
  - gxx
  - pip
  - pip:
      - numpy==1.24.0
      - scipy==1.9.0
      - shapely==2.0.0
      - pyproj==3.4.0
      - distributed==2024.1.0
      - geographiclib
      - psutil
      - pytest
      - pytest-xdist
