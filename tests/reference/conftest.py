"""Real data and other projects' expected results, which are not part of this repository."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("GPU_GEOPROC_DATA", Path(__file__).parents[3] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("no reference data; name its folder in GPU_GEOPROC_DATA")
    return folder.resolve()
