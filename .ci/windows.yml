# Python for Windows, to run under Wine. NumPy 1 has 32-bit default integers there.
name: gpu-geoproc-windows
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip:
      - numpy<2
      - scipy
      - shapely>=2
      - pyproj
      - distributed
      - geographiclib
      - psutil
      - pytest
      - colorama
