"""Real faults on a real card. Each runs in a fresh process, as QGIS would meet it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.gpu

PRELUDE = """
import json, sys
import numpy as np
from gpu_geoproc.compute import Job, distance
from gpu_geoproc.runtime.errors import BackendError
from tests.support import answers
from tests.runtime.jobs import JOBS, POINTS, Recorder, assert_same

def started(backend="auto", **options):
    job = Job(backend, monitor=Recorder(), **options)
    job.choose_backend(1e6)
    return job

def finish(job, blocks=None, **extra):
    matrix = distance.matrix(POINTS, POINTS, job=job) if blocks is None else np.vstack(blocks)
    np.testing.assert_allclose(matrix, answers.distances(POINTS, POINTS), 1e-12)
    print(json.dumps({"used": job.backend_used, "log": " ".join(job.monitor.messages), **extra}))

def fill_card(spare):
    import cupy
    runtime, size = cupy.cuda.runtime, 1 << 34
    kept = runtime.malloc(spare) if spare else 0
    while size >= 512:
        try:
            runtime.malloc(size)
        except runtime.CUDARuntimeError:
            size //= 2
    runtime.free(kept)
"""


def run(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", PRELUDE + code],
        capture_output=True,
        text=True,
        cwd=Path(__file__).parents[2],
        env=os.environ | variables,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.whole_card
def test_pieces_shrink_on_a_card_that_is_nearly_full():
    """The matrix takes 72 MB."""
    found = run("""
distance.matrix(POINTS[:9], POINTS, job=Job("gpu"))
job = started()
fill_card(24 << 20)
finish(job)
""")
    assert found["used"] == "cuda" and "Continuing" not in found["log"], found


@pytest.mark.whole_card
def test_a_full_card_leads_to_the_cpu_and_only_under_automatic():
    found = run("""
job, strict = started(), started("gpu")
fill_card(0)
try:
    distance.matrix(POINTS, POINTS, job=strict)
except BackendError as error:
    finish(job, refusal=str(error))
""")
    assert found["used"] == "numpy" and "Continuing on the CPU" in found["log"], found
    assert "memory" in found["refusal"].lower()


def test_memory_that_runs_out_in_mid_job_gives_a_mixed_result():
    found = run("""
import cupy
job, blocks, pool = started(memory_mb=32), [], cupy.get_default_memory_pool()
for _, block in distance.iter_matrix(POINTS, POINTS, job=job):
    blocks.append(block)
    pool.set_limit(size=512)
    pool.free_all_blocks()
finish(job, blocks, held=pool.total_bytes())
""")
    assert (found["used"], found["held"]) == ("mixed", 0), found


@pytest.mark.parametrize(
    ("variables", "fix"),
    [
        ({"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES"),
        ({"GPU_GEOPROC_DEVICES": "0,99"}, "DEVICES lists"),
    ],
)
def test_a_card_that_is_not_there(variables, fix):
    found = run("finish(started())", **variables)
    assert found["used"] == "numpy" and fix in found["log"], found


def test_a_compiler_that_refuses(tmp_path):
    code = """
from gpu_geoproc.runtime.gpu import machine_code
machine_code.CUDA_OPTIONS += ("--no-such-option",)
finish(started())
"""
    found = run(code, GPU_GEOPROC_CACHE=str(tmp_path))
    assert found["used"] == "numpy" and "no-such-option" in found["log"], found


def test_cupy_compiles_nothing_of_its_own_for_any_job(tmp_path):
    """Its kernels include headers, which NVRTC cannot open under some Windows users' names."""
    (folder := tmp_path / "José 黄").mkdir(0o700)
    found = run(
        """
from cupy.cuda import compiler
def refuse(*given, **options):
    raise AssertionError("CuPy compiled a kernel of its own.")
compiler._compile_module_with_cache = refuse
for compute in JOBS.values():
    compute(Job("gpu"))
finish(started())
""",
        TMPDIR=str(folder),
    )
    assert found["used"] == "cuda", found


def test_a_hundred_runs_leave_no_device_memory():
    found = run("""
import cupy
held = []
for _ in range(15):
    for compute in JOBS.values():
        compute(Job("gpu", memory_mb=1600))
        held.append(cupy.get_default_memory_pool().total_bytes())
finish(started(), held=held)
""")
    assert len(found["held"]) >= 100 and not any(found["held"])
