"""Real faults to run into."""

import resource
from contextlib import contextmanager


@contextmanager
def file_size_limit(size):
    """Writes past this size fail as they do on a full disk, which had seemed to have room."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
