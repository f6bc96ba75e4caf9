name: gpu-geoproc
channels:
  - conda-forge
dependencies:
  - python=3.12
  - qgis=3.44
  - numpy
  - scipy
  - shapely>=2
  - pyproj
  - matplotlib-base
  - geographiclib
  - geopandas-base
  - rasterio
  - xarray
  - pyarrow-core
  - postgis
  - pytest
  - pip
  - pip:
      - pytest-qgis>=5,<6
      - pytest-xdist
      - ruff==0.16.9
      - mypy==2.3.0
      - qgis-stubs==0.5.0
      - PyQt5-stubs==5.15.6.0
      - types-shapely==2.2.0.20261204
      - scipy-stubs==1.18.1.1
      - bandit
      - hatchling
      - clang-format==23.1.5
      - ziglang>=0.17,<0.18
      - distributed
      - psutil
      # NVRTC 12 compiles the kernels without a GPU, and still knows compute capability 6.0.
      - cuda-bindings>=12.9,<13
      - nvidia-cuda-nvrtc-cu12>=12.9
