"""Getting the CPU's compiled kernels, and doing without them."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from gpu_geoproc.compute import Job
from gpu_geoproc.runtime.errors import CancelledError
from gpu_geoproc.runtime.native import compilers, library, store
from gpu_geoproc.runtime.native.background import BuildNote
from gpu_geoproc.runtime.native.builds import Build
from gpu_geoproc.runtime.packages.install import Python
from tests.runtime.jobs import JOBS, Recorder

WORKING = library.load().host.path
# A compiler takes ten seconds, so these tests use one that hands out the library already built.
COMPILER = f"""
import pathlib, shutil, sys, time
log = pathlib.Path(__file__).with_name("runs")
with log.open("a") as file:
    file.write(".")
{{first}}
shutil.copyfile({str(WORKING)!r}, sys.argv[-1])
"""


class Computer:
    """One on which no library has been loaded or kept."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.cache, self._patch = folder, folder / "cache é", monkeypatch
        (folder / "temp").mkdir()
        monkeypatch.setenv("GPU_GEOPROC_CACHE", str(self.cache))
        monkeypatch.setattr("tempfile.tempdir", str(folder / "temp"))
        monkeypatch.setattr(store, "PREBUILT", folder / "prebuilt")
        self.set_compiling_seconds(-1)
        self.set_compiler()
        self.restart()

    def set_compiling_seconds(self, seconds):
        """A job waits for the compiler if that is expected to take less than it saves."""
        self._patch.setattr(library, "compiling_seconds", lambda: seconds)

    def set_compiler(self, first=""):
        (script := self.folder / "c c.py").write_text(COMPILER.format(first=first), "utf-8")
        self._patch.setenv("GPU_GEOPROC_CXX", f'"{sys.executable}" "{script}"')

    def remove_compilers(self):
        self._patch.delenv("GPU_GEOPROC_CXX")
        self._patch.setattr(compilers, "find", list)

    def restart(self):
        self._patch.setattr(library, "_loaded", None)
        self._patch.setattr(library, "_failures", {})
        self._patch.setattr(library, "_missed", {})

    def wait_for_the_builder(self):
        deadline = time.monotonic() + 120
        while any(BuildNote(path).is_under_way for path in self.cache.glob("*.building")):
            assert time.monotonic() < deadline
            time.sleep(0.05)

    @property
    def compilations(self):
        return len(log.read_text()) if (log := self.folder / "runs").exists() else 0

    def viewshed(self, backend="cpu"):
        job = Job(backend, monitor=Recorder())
        np.testing.assert_array_equal(JOBS["counts"](job), self.expected)
        assert job.backend_used == "numpy"
        return job.compiled, " ".join(job.monitor.messages)


@pytest.fixture(scope="module")
def expected():
    return JOBS["counts"](Job("numpy"))


@pytest.fixture
def computer(tmp_path, monkeypatch, expected):
    found = Computer(tmp_path, monkeypatch)
    found.expected = expected
    return found


def test_it_is_compiled_once_and_then_kept(computer):
    compiled, log = computer.viewshed()
    assert compiled and "Compiling the kernels" in log
    computer.restart()
    compiled, log = computer.viewshed()
    assert compiled and "Compiling" not in log and computer.compilations == 1
    assert len(list(computer.cache.iterdir())) == 1


HELD = "while not log.with_name('go').exists(): time.sleep(0.02)"


@pytest.mark.parametrize("backend", ["auto", "cpu"])
def test_a_short_job_runs_at_once_and_a_later_one_has_the_kernels(computer, backend):
    computer.set_compiling_seconds(20)
    computer.set_compiler(HELD)
    for _ in range(2):
        compiled, log = computer.viewshed(backend)
        assert not compiled and log.count("compiled in the background") == 1
        computer.restart()
    (computer.folder / "go").touch()
    computer.wait_for_the_builder()
    assert computer.viewshed(backend)[0] and computer.compilations == 1
    assert [file.read_bytes() for file in computer.cache.iterdir()] == [WORKING.read_bytes()]


def test_the_build_outlives_a_program_whose_output_is_read_to_its_end(computer):
    computer.set_compiler(HELD)
    code = "from tests.runtime.jobs import *; from gpu_geoproc.compute import Job; "
    code += "JOBS['counts'](job := Job('cpu')); print(job.compiled)"
    variables = os.environ | {"TMPDIR": str(computer.folder / "temp")}
    root = Path(__file__).parents[2]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    ended = subprocess.run(
        [sys.executable, "-c", code], cwd=root, env=variables, timeout=60, **pipes
    )
    (computer.folder / "go").touch()
    assert ended.stdout.strip() == b"False", ended.stderr
    computer.wait_for_the_builder()
    assert library.if_built() and computer.compilations == 1


def test_a_long_job_waits_for_the_build_that_is_under_way(computer):
    computer.set_compiling_seconds(20)
    computer.set_compiler(HELD)
    assert not computer.viewshed()[0]
    computer.set_compiling_seconds(-1)
    monitor = Recorder()
    monitor.info = lambda text: "Waiting" in text and (computer.folder / "go").touch()
    JOBS["counts"](job := Job("cpu", monitor=monitor))
    assert job.compiled and computer.compilations == 1


def test_a_build_that_fails_in_the_background_is_reported_and_not_repeated(computer):
    computer.set_compiling_seconds(20)
    computer.set_compiler("sys.exit('no such header')")
    computer.viewshed()
    computer.wait_for_the_builder()
    computer.restart()
    compiled, log = computer.viewshed()
    assert not compiled and "no such header" in log and computer.compilations == 1


def test_the_note_of_a_builder_that_was_killed_stops_nobody(computer):
    computer.set_compiling_seconds(20)
    note = library._note_for(tuple(compilers.find())).path
    note.touch()
    os.utime(note, (time.time() - 60,) * 2)
    computer.viewshed()
    computer.wait_for_the_builder()
    computer.restart()
    assert computer.viewshed()[0]


def test_without_a_python_to_build_with_the_log_says_what_to_run(computer, monkeypatch):
    computer.set_compiling_seconds(20)
    missing = Python("system", str(computer.folder / "none"), None)
    monkeypatch.setattr(Python, "running", lambda: missing)
    compiled, log = computer.viewshed()
    assert not compiled and "Check GPU and set-up" in log
    assert library.load().host


def test_numpy_only_needs_no_compiler(computer):
    compiled, log = computer.viewshed("numpy")
    assert not compiled and "NumPy was asked for" in log and computer.compilations == 0


def test_without_a_compiler_numpy_takes_over_and_says_how_to_get_one(computer):
    computer.remove_compilers()
    compiled, log = computer.viewshed()
    assert not compiled and log.count("No C++ compiler") == 1 and "Install what is missing" in log


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("sys.exit('no such header')", "no such header"),
        ("pathlib.Path(sys.argv[-1]).write_text('junk'); sys.exit()", "cannot be used"),
    ],
)
def test_a_faulty_compiler_is_reported_and_not_run_for_every_job(computer, fault, reason):
    computer.set_compiler(fault)
    for _ in range(2):
        compiled, log = computer.viewshed()
        assert not compiled and reason in log
    assert computer.compilations == 1


def test_a_program_that_macos_forbids_to_load_it_compiles_once(computer, monkeypatch):
    def refuse(path):
        raise OSError(f"dlopen: code signature in '{path}' not valid for use in process")

    command, *_ = compilers.find()
    with monkeypatch.context() as macos:
        macos.setattr(compilers, "find", lambda: [command, (*command, "-O2"), (*command, "-O1")])
        macos.setattr("ctypes.CDLL", refuse)
        for _ in range(2):
            compiled, log = computer.viewshed()
            assert not compiled and "macOS lets" in log and "For a compiler" not in log
            assert not library.load().compiler_would_help
            computer.restart()
    assert computer.viewshed()[0] and computer.compilations == 1


def test_a_library_that_computes_wrongly_is_not_used(computer, monkeypatch):
    monkeypatch.setattr("gpu_geoproc.runtime.native.host.Host.run", lambda *given: None)
    monkeypatch.setattr("gpu_geoproc.runtime.kernels.device.empty", np.zeros)
    compiled, log = computer.viewshed()
    assert not compiled and "wrong answer" in log


@pytest.mark.parametrize("damage", [lambda code: code[:9000], lambda code: bytes(len(code))])
def test_a_damaged_file_is_never_loaded_and_is_replaced(computer, damage):
    code, build = WORKING.read_bytes(), Build.for_this_computer(compilers.named_by_user())
    computer.cache.mkdir(0o700)
    (kept := computer.cache / store.name_of(build, code)).write_bytes(damage(code))
    assert computer.viewshed()[0] and kept.read_bytes() == code


def test_a_home_that_cannot_be_written_to(computer, monkeypatch):
    """Permissions do not stop root, but a file where the folder should be does."""
    (home := computer.folder / "home").touch()
    monkeypatch.delenv("GPU_GEOPROC_CACHE")
    for name in ("XDG_CACHE_HOME", "LOCALAPPDATA"):
        monkeypatch.setenv(name, str(home / "cache"))
    assert computer.viewshed()[0] and "temp" in library.load().description

    computer.restart()
    monkeypatch.setattr("tempfile.tempdir", str(home))
    compiled, log = computer.viewshed()
    assert not compiled and "GPU_GEOPROC_CACHE" in log


@pytest.mark.skipif(sys.platform == "win32", reason="there the user's folders are private")
def test_a_folder_that_others_can_write_to_is_passed_over(computer):
    computer.cache.mkdir()
    computer.cache.chmod(0o777)
    compiled, log = computer.viewshed()
    assert compiled and not any(computer.cache.iterdir()) and "GPU_GEOPROC_CACHE is not used" in log


@pytest.mark.parametrize("named", ["g+++", '"/usr/bin/g++'])
def test_a_mistyped_compiler_is_named_as_the_cause(computer, monkeypatch, named):
    monkeypatch.setenv("GPU_GEOPROC_CXX", named)
    compiled, log = computer.viewshed()
    assert not compiled and "Correct or unset GPU_GEOPROC_CXX" in log


def test_a_prebuilt_library_needs_no_compiler_and_is_not_locked(computer):
    computer.remove_compilers()
    store.PREBUILT.mkdir()
    prebuilt = store.keep(store.PREBUILT, Build.for_this_computer(), WORKING.read_bytes())
    assert computer.viewshed()[0] and "prebuilt" in library.load().description
    prebuilt.unlink()


def test_a_prebuilt_library_of_other_sources_is_not_used(computer, monkeypatch):
    computer.remove_compilers()
    store.PREBUILT.mkdir()
    store.keep(store.PREBUILT, Build.for_this_computer(), WORKING.read_bytes())
    monkeypatch.setattr("gpu_geoproc.runtime.native.bundle.source", lambda: "// Changed.")
    assert not computer.viewshed()[0]


def test_compiling_can_be_cancelled_and_leaves_nothing(computer):
    computer.set_compiler("time.sleep(600)")
    monitor = Recorder()
    monitor.cancelled = lambda: computer.compilations > 0
    with pytest.raises(CancelledError):
        JOBS["counts"](Job("cpu", monitor=monitor))
    assert not any(computer.cache.iterdir())
    computer.set_compiler()
    assert computer.viewshed()[0]


def test_processes_that_compile_at_once(computer):
    computer.set_compiler("while len(log.read_text()) < 3: time.sleep(0.01)")
    code = "from gpu_geoproc.runtime.native import library; assert library.load().host"
    variables = os.environ | {"TMPDIR": str(computer.folder / "temp")}
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", code], cwd=Path(__file__).parents[2], env=variables, **pipes
        )
        for _ in range(3)
    ]
    errors = [process.communicate(timeout=120)[1] for process in processes]
    assert [process.returncode for process in processes] == [0] * 3, errors
    assert [file.read_bytes() for file in computer.cache.iterdir()] == [WORKING.read_bytes()]


def test_a_mac_without_developer_tools_does_not_call_its_stubs(monkeypatch):
    monkeypatch.delenv("GPU_GEOPROC_CXX", raising=False)
    monkeypatch.setattr("shutil.which", lambda name: str(Path("/usr/bin", name).absolute()))
    monkeypatch.setattr(compilers, "zig", lambda: None)
    assert compilers.find()
    monkeypatch.setattr(compilers, "_APPLE_TOOLS", ())
    monkeypatch.setattr(sys, "platform", "darwin")
    assert not compilers.find()
