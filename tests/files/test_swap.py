"""Moving files into place. It needs no QGIS, so it also runs on Windows's Python."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from gpu_geoproc.layers.destinations import disk, sidecars, swap
from gpu_geoproc.layers.destinations.commit import Commit
from gpu_geoproc.layers.destinations.write_errors import UnplacedError
from gpu_geoproc.runtime.errors import OutputError

SHAPEFILE = [".shp", ".shx", ".dbf", ".prj"]


def contents(folder):
    return {file.name: file.is_file() and file.read_bytes() for file in folder.iterdir()}


def make(main, endings, text):
    files = [main.with_suffix(ending) for ending in endings]
    for file in files:
        file.write_bytes(f"{text}{file.suffix}".encode() * 200)
    return files


def replace(main, endings, text):
    commit = Commit(lambda: False)
    with disk.scratch_folder(main) as folder:
        written = make(folder / main.name, endings, text)
        commit.add(main, swap.FileSwap(written, main, lambda: sidecars.existing_parts(main)))
        commit.apply()


def expected(main, endings, text):
    return {main.stem + ending: f"{text}{ending}".encode() * 200 for ending in endings}


@pytest.mark.parametrize("endings", [[".tif"], SHAPEFILE])
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("old", ["", "o", "a much longer one"])
def test_a_dataset_is_replaced_even_while_it_is_open(tmp_path, endings, is_open, old):
    """Python opens files as GDAL does, so that Windows lets nobody move or delete them."""
    main = tmp_path / f"zóna 1{endings[0]}"
    with ExitStack() as held:
        for file in make(main, endings, old) if old else ():
            if is_open:
                held.enter_context(file.open("rb"))
            disk.require_replaceable(file)
        replace(main, endings, "new")
    assert contents(tmp_path) == expected(main, endings, "new")


def test_stale_parts_go_and_other_files_stay(tmp_path):
    main = tmp_path / "a.shp"
    make(main, [*SHAPEFILE, ".qix", ".CPG", ".qml", ".tif"], "old")
    replace(main, SHAPEFILE[:3], "new")
    kept = expected(main, [".qml", ".tif"], "old")
    assert contents(tmp_path) == expected(main, SHAPEFILE[:3], "new") | kept


@pytest.mark.parametrize("failing", range(8))
def test_a_failure_at_any_step_puts_the_old_files_back(tmp_path, monkeypatch, failing):
    main, moves, real = tmp_path / "a.shp", iter(range(99)), Path.replace
    make(main, SHAPEFILE, "old")

    def move(source, target):
        if next(moves) == failing:
            raise OSError("No space left on device")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", move)
    with pytest.raises(OutputError, match="No space"):
        replace(main, SHAPEFILE, "new")
    assert contents(tmp_path) == expected(main, SHAPEFILE, "old")


def test_old_and_new_parts_never_open_as_one_dataset(tmp_path, monkeypatch):
    main, real, seen = tmp_path / "a.shp", Path.replace, []
    make(main, SHAPEFILE, "old")

    def move(source, target):
        real(source, target)
        seen.append({name: data for name, data in contents(tmp_path).items() if data})

    monkeypatch.setattr(Path, "replace", move)
    replace(main, SHAPEFILE, "new")
    assert len(seen) == 8
    assert [state for state in seen if "a.shp" in state] == [expected(main, SHAPEFILE, "new")]


def test_a_swap_that_was_killed_is_named_and_not_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(swap, "_SECONDS_FOR_A_SWAP", 0.05)
    (backups := tmp_path / ".replacing-a.shp").mkdir()
    replace(tmp_path / "a.shp", SHAPEFILE, "old")  # Nothing had been moved yet.
    backups.mkdir()
    make(backups / "a.shp", SHAPEFILE, "old")
    with pytest.raises(OutputError, match=r"was killed.*old files are in .*\.replacing-a\.shp"):
        replace(tmp_path / "a.shp", SHAPEFILE, "new")
    assert contents(backups) == expected(backups / "a.shp", SHAPEFILE, "old")


def test_runs_that_finish_together_leave_one_whole_dataset(tmp_path):
    main, names = tmp_path / "a.shp", ["first", "second", "third", "fourth"]
    for _ in range(5):
        with ThreadPoolExecutor(len(names)) as pool:
            list(pool.map(lambda name: replace(main, SHAPEFILE, name), names))
        assert contents(tmp_path) in [expected(main, SHAPEFILE, name) for name in names]


def test_a_finished_result_that_cannot_be_placed_is_kept(tmp_path):
    for number in (1, 2):
        with (
            pytest.raises(
                OutputError, match=f"In use. The finished result is kept.*result-{number}"
            ),
            Commit(lambda: False) as commit,
        ):
            commit.hold(folder := disk.new_scratch_folder(tmp_path / "a.tif"), tmp_path / "a.tif")
            (folder / "a.tif").write_text(str(number))
            raise UnplacedError("In use.")
    assert [(tmp_path / f"a-result-{n}/a.tif").read_text() for n in (1, 2)] == ["1", "2"]


def test_a_name_that_is_taken_meanwhile_is_left_alone(tmp_path):
    first, second = make(tmp_path / "a", [".one", ".two"], "x")
    assert swap.move_if_absent(first, tmp_path / "a.gpkg")
    assert not swap.move_if_absent(second, tmp_path / "a.gpkg")
    assert (tmp_path / "a.gpkg").read_bytes() == b"x.one" * 200


def test_the_scratch_folder_asks_for_no_rights_of_its_own(tmp_path, monkeypatch):
    """On Windows, Python gives a folder of mode 700 a private access list, which its files keep."""
    modes, real = [], os.mkdir
    monkeypatch.setattr(
        Path, "mkdir", lambda p, mode=0o777, **_: (modes.append(mode), real(p, mode))
    )
    (tmp_path / "plain").mkdir()
    with disk.scratch_folder(tmp_path / "a.tif") as folder:
        assert folder.stat().st_mode == (tmp_path / "plain").stat().st_mode
    assert modes == [0o777, 0o777]


def test_a_folder_or_a_read_only_file_is_refused(tmp_path):
    (file := tmp_path / "a.tif").touch()
    file.chmod(stat.S_IREAD)
    for path, message in ((tmp_path, "is a folder"), (file, "is read-only")):
        with pytest.raises(OutputError, match=message):
            disk.require_replaceable(path)
    file.chmod(stat.S_IWRITE)


@pytest.mark.skipif(os.name != "nt", reason="only Windows has exclusive opening")
def test_a_file_that_excel_holds_is_refused_before_any_work(tmp_path):
    import _winapi

    (file := tmp_path / "a.csv").write_text("mine")
    share_read = 1
    handle = _winapi.CreateFile(
        str(file), _winapi.GENERIC_READ, share_read, 0, _winapi.OPEN_EXISTING, 0, 0
    )
    try:
        with pytest.raises(OutputError, match="not open in another program"):
            disk.require_replaceable(file)
    finally:
        _winapi.CloseHandle(handle)
    assert file.read_text() == "mine"
