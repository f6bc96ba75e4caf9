"""The speed-up, time or memory that each case should reach."""

# For two cores with compiled kernels, and for an H100. A case's rows take its targets in turn.
_TARGETS = {
    "R1": (["4x"], ["6x"]),
    "R2": (["5x", "5x"], ["10x", "10x"]),
    "R3": (["4x", "1x"], ["12x", "1x"]),
    "R4": (["0.667x"], ["0.667x"]),
    "R5": (["5 s"], ["2 s"]),
    "E1": (["10x", "7x", "7x", "7x"], ["8x", "7x", "7x", "7x"]),
    "E2": (["6x"] * 3, ["6x"] * 3),
    "E3": (["5x", "5x", "5x", "2.5x"], ["5x", "5x", "5x", "2.5x"]),
    "E4": (["8x"], ["8x"]),
    "E5": (["3x", *["2x"] * 5], ["3x", *["2x"] * 5]),
    "E6": (["4x"], ["4x"]),
    "E7": (["2x"], ["2x"]),
    "L1": (["2x", "5x"] * 3, []),
    "L2": (["3x"], []),
    "L3": (["3x", "3x"], []),
    "L4": (["4x"], []),
    "L5": (["0.2 s"], []),
    "B1": (["4x"], ["4x"]),
    "B1-memory": (["1x"], ["1x"]),
    "B2": (["2.5x"], ["4x"]),
    "B3": (["10x"], ["25x"]),
    "B4": (["3x"], ["8x"]),
    "B5": ([], ["0.4 s"]),
    "I1": (["80x"], ["150x"]),
    "I2": (["50x"], ["30x"]),
    "I3": (["3x"], ["8x"]),
    "I4-all": (["20 s"], ["1.5 s"]),
    "I4-nearest": (["90 s"], ["1.5 s"]),
    "I5": (["0.25x"], ["0.25x"]),
    "V1": (["2x", "", "1x"], ["3x"]),
    "V2": (["4x", "2x"], ["60x"]),
    "V3": (["7 s", "512 MB"], ["1.5 s", "512 MB"]),
    "V4": (["25 s"], ["2 s"]),
    "G1": (["12 s", "12 s"], ["0.5 s", "0.5 s"]),
    "G2": (["50x"], ["300x"]),
    "W1": (["30 s"], ["1 s"]),
    "W2": (["5 s"], ["0.5 s"]),
    "W3": ([], ["8 s"]),
    "P1": (["5x"], []),
    "P2": ([], ["4 s"]),
    "T2": (["5 s"], ["3 s"]),
    "D1": (["300x"], ["300x"]),
    "D2": (["3x", "1x"], ["5x", "1x"]),
    "D3": (["3 s"], ["5 s"]),
    "D4": (["0.8x"], ["10x"]),
    "N1": (["10x"], ["15x"]),
    "N2": (["20 s"], ["2 s"]),
    "N3": (["1x"], ["8x"]),
    "N4": (["60 s"], ["15 s"]),
    "N5": (["1.5 s"], []),
    "N7": (["0.5x"], []),
    "A1": (["3 s", "6 s"], []),
    "A2": (["20 s"], ["4 s"]),
    "A3": (["1.5 s"], []),
    "A4": (["1.5 s"], []),
    "A5": (["2 s"], ["0.4 s"]),
    "K1": (["3x"], ["20x"]),
    "S1": (["0.05 s"], ["0.05 s"]),
    "S6": (["", "", "1 s more"], ["", "", "1 s more"]),
}
TARGETS = {
    backend: {name: both[side] for name, both in _TARGETS.items()}
    for side, backend in enumerate(("cpu", "gpu"))
} | {"numpy": {}}


def verdict(record, target):
    """Return the target, marked if the record misses it.

    A target is a least speed-up such as "4x", or a most such as "90 s", "4000 MB" or "1 s more"
    than the peer. Clustered input may take twice as long as even input.
    """
    if not target or (target.endswith("x") and not record.speed_up):
        return ""
    limit, _, unit = target.rstrip("x").partition(" ")
    if unit:
        more = record.seconds - (record.peer_seconds or 0)
        is_met = {"s": record.seconds, "MB": record.megabytes, "s more": more}[unit] <= float(limit)
    else:
        is_met = record.speed_up >= float(limit)
    is_met &= (record.clustered_seconds or 0) <= 2 * record.seconds
    return target if is_met else f"{target}, **missed**"
