"""Fixtures for the tests that run tools in QGIS. The others run without QGIS installed."""

import gc
from contextlib import closing, suppress

import pytest

from tests.support.postgis_server import postgis_server


def delete_remaining_layers():
    """A layer that is deleted after QGIS has exited crashes the process. QGIS never frees a tool's
    exception, so the frames of a test that met a refusal keep their layers until then."""
    from qgis.core import QgsMapLayer, QgsProcessingContext, QgsProject
    from qgis.PyQt import sip

    gc.collect()
    for one in gc.get_objects():
        may_hold_layers = issubclass(type(one), QgsMapLayer | QgsProject | QgsProcessingContext)
        if may_hold_layers and not sip.isdeleted(one) and sip.ispyowned(one):
            sip.delete(one)


@pytest.fixture(scope="session")
def provider(qgis_processing):
    from osgeo import gdal
    from qgis.core import QgsSettings

    import gpu_geoproc

    # QGIS opens a project's rasters in short-lived threads. GDAL 3.10.2 goes on using the PROJ
    # context of one that has ended, and crashes now and then, with or without the plugin.
    if gdal.__version__ == "3.10.2":
        QgsSettings().setValue("core/provider-parallel-loading", False)
    plugin = gpu_geoproc.classFactory(None)
    plugin.initProcessing()
    yield
    plugin.unload()
    delete_remaining_layers()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two Dask workers, for tests that leave them as they were."""
    from tests.support.clusters import Cluster

    with closing(Cluster(tmp_path_factory.mktemp("cluster"))) as running:
        yield running


@pytest.fixture(scope="session")
def postgis():
    with postgis_server() as server:
        yield server


@pytest.fixture(params=["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def tools(provider, request, tmp_path):
    """Runs tools on the CPU and on the GPU. The compute tests compare the CPU's two back ends."""
    from tests.support.qgis_helpers import Tools

    return Tools(request.param, tmp_path)


@pytest.fixture
def cpu(provider, tmp_path):
    """Runs tools on the CPU, for what does not depend on the back end."""
    from tests.support.qgis_helpers import Tools

    return Tools("cpu", tmp_path)


@pytest.fixture
def native_join(provider):
    """QGIS's own join by nearest, in the builds where it is right."""
    import processing
    from qgis.core import QgsPointXY, QgsRectangle, QgsSpatialIndex

    index = QgsSpatialIndex()
    index.addFeature(1, QgsRectangle(0, 0, 1, 1))
    if index.nearestNeighbor(QgsPointXY(0, 10), maxDistance=5):
        pytest.skip("libspatialindex 2.1.0 breaks this QGIS's nearest-neighbour search")
    return lambda given: processing.run("native:joinbynearest", given)


@pytest.fixture
def jobs(provider, tmp_path):
    """Parameters for each tool."""
    from tests.support.tool_jobs import parameters

    return parameters(tmp_path)


@pytest.fixture
def plain_arrow():
    """Forget the type that GDAL's Parquet driver registers, with which GeoPandas reads no Arrow."""
    with suppress(ImportError, KeyError):
        import pyarrow

        pyarrow.unregister_extension_type("geoarrow.wkb")


@pytest.fixture
def allow(monkeypatch):
    """Fails once the measure of a function's arguments passes an allowance: in one call, or with
    `in_all` summed over the calls."""

    def watch(owner, name, most, measure, *, in_all=False):
        function, counts = getattr(owner, name), []

        def watched(*arguments, **named):
            counts.append(measure(*arguments))
            assert (sum(counts) if in_all else counts[-1]) <= most, f"too much for {name}"
            return function(*arguments, **named)

        monkeypatch.setattr(owner, name, watched)

    return watch
