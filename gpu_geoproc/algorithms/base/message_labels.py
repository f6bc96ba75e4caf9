"""Adds the dialog's labels to the parameter ids in errors and warnings.

Messages name a parameter by its id, which scripts need and a desktop user never sees.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from qgis.core import QgsProcessingAlgorithm, QgsProperty

from .parameters import label_of

# Messages put the user's names in quotes, or list them between a colon and the sentence's end.
_USERS_TEXT = [r"(?<!\w)'.*?'(?!\w)", r'"[^"]*"', r": .*?(?:\.\s|$)"]


class MessageLabels:
    """Turns "set RUNS" into "set RUNS ('Number of simulated terrains')" for one tool.

    `given` holds the run's parameter values and layer names. Paths and expressions are not quoted
    in messages, and a name may itself hold a quote, so these are recognised by their text.
    """

    def __init__(self, tool: QgsProcessingAlgorithm, given: Iterable[object]) -> None:
        self._labels = {one.name(): label_of(one) for one in tool.parameterDefinitions()}
        ids = rf"(?<![^\s(])(?P<id>{'|'.join(self._labels)})(?=[.,;)]*(?:\s|$))"
        texts = (one.asExpression() if isinstance(one, QgsProperty) else one for one in given)
        literals = [
            f"'?{re.escape(text)}'?"
            for text in texts
            if isinstance(text, str) and text not in self._labels and re.search(ids, text)
        ]
        self._pattern = re.compile("|".join([*literals, *_USERS_TEXT, ids]))

    def add_to(self, message: str) -> str:
        """Return the message with a label after the first use of each id, unless it has that."""
        pending = dict(self._labels)

        def labelled(match: re.Match[str]) -> str:
            label = pending.pop(match["id"], None)
            if label is None or re.search(rf"(?i)(?<!\w){re.escape(label)}(?!\w)", message):
                return match[0]
            before = message[: match.start()]
            if before.count("(") > before.count(")"):
                return f"{match[0]}: '{label}'"
            return f"{match[0]} ('{label}')"

        return self._pattern.sub(labelled, message)
