"""Measures of work and memory that do not depend on the clock."""

import tracemalloc


def peak_megabytes(call):
    """Return the call's result, and the most memory that Python and NumPy held for it."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1] / 2**20
    finally:
        tracemalloc.stop()


def counted(monkeypatch, owner, name, amount):
    """Return a list that gains `amount` of the arguments of each call of a function."""
    amounts, function = [], getattr(owner, name)

    def counting(*args, **kwargs):
        amounts.append(amount(*args))
        return function(*args, **kwargs)

    monkeypatch.setattr(owner, name, counting)
    return amounts
