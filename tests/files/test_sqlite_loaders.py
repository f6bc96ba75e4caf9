"""The compiled loader stores what Python's own module stores."""

import sqlite3
from contextlib import closing

import numpy as np
import pytest

from gpu_geoproc.compute.wkb import Wkb
from gpu_geoproc.layers.sqlite.compiled_loader import CompiledLoader, find_sqlite
from gpu_geoproc.layers.sqlite.loader import BlobColumn, PythonLoader, TextColumn
from gpu_geoproc.runtime.native import library

TEXTS = ["", "a", "Åland 東京 🌍", "it's; --", "nul\0inside", "\0", " 12 ", None]
MIXED = [None, 1, -(2**63), 2**63 - 1, 0.1, float("nan"), float("inf"), True, "", "n/a"]


def compiled(path):
    return CompiledLoader(path, find_sqlite(), library.load().host)


def new_file(path, columns):
    with closing(sqlite3.connect(path)) as database:
        database.execute(f'CREATE TABLE "a ""table""" ({columns})')
    return path


def columns_of(random, count):
    def some(values):
        return np.array(values, object)[random.integers(0, len(values), count)]

    def masked(values):
        return np.ma.array(values, mask=random.random(count) < 0.3)

    def blobs(sizes):
        return Wkb.from_bytes(random.bytes(size) for size in random.choice(sizes, count))

    heads = random.integers(0, 256, (count, 40), np.uint8)
    return {
        "whole": random.integers(-(2**63), 2**63 - 1, 2 * count, np.int64)[::2],
        "short": masked(random.integers(-9, 9, count, np.int32)),
        "flag": masked(random.random(count) < 0.5),
        "real": masked(np.where(random.random(count) < 0.1, np.nan, random.normal(size=count))),
        "single": random.random(count, np.float32),
        "mixed": some(MIXED),
        "text": TextColumn(some(TEXTS)),
        "plain": TextColumn(some(TEXTS[:4])),
        "none": TextColumn(some([None])),
        "as_text": TextColumn(some([1, 2.5, None, "x"])),
        "numbers_as_text": TextColumn(masked(random.integers(0, 99, count))),
        "blob": BlobColumn(blobs([0, 1, 700])),
        "headed": BlobColumn(blobs([0, 9, 3000]), heads, random.choice([8, 40], count)),
        "even": BlobColumn(blobs([21]), heads, np.full(count, 8)),
    }


def test_both_loaders_store_the_same_values_and_types(tmp_path):
    random = np.random.default_rng(0)
    batches = [columns_of(random, count) for count in (1, 63, 64, 65, 1000, 2, 128)]
    stored = []
    for name, make in (("plain", PythonLoader), ("compilé ü", compiled)):
        path = new_file(tmp_path / name, ",".join(batches[0]))
        with closing(make(path)) as loader:
            for columns in batches:
                loader.insert('a "table"', columns)
            loader.commit()
        with closing(sqlite3.connect(path)) as database:
            stored.append(list(map(repr, database.execute('SELECT * FROM "a ""table"""'))))
    assert len(stored[0]) == 1323 and stored[0] == stored[1]


@pytest.mark.parametrize("make", [PythonLoader, compiled])
@pytest.mark.parametrize("repeated", [0, 1999])
def test_a_refused_row_fails_the_load(tmp_path, make, repeated):
    keys = np.arange(2000)
    keys[repeated] = 5
    with (
        closing(make(new_file(tmp_path / "file", "key INTEGER PRIMARY KEY"))) as loader,
        pytest.raises(sqlite3.Error, match="UNIQUE constraint failed"),
    ):
        loader.insert('a "table"', {"key": keys})
        loader.insert('a "table"', {"key": keys + 5000})
        loader.commit()


def test_columns_of_unequal_lengths_never_reach_the_kernel(tmp_path):
    with (
        closing(compiled(new_file(tmp_path / "file", "a, b"))) as loader,
        pytest.raises(ValueError, match="differ in length"),
    ):
        loader.insert('a "table"', {"a": np.arange(3), "b": np.arange(2)})
