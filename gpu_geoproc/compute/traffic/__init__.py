"""Traffic on a road network, in lanes of 7.5 m cells and steps of one second.

It is the cellular model of Nagel and Schreckenberg, with lane changes and junctions. It has no
signals and no rerouting, and has not been calibrated to counts. cpu.py has the rules.
"""

from .._roads.graph import BACKWARD, BOTH, FORWARD, Roads
from .api import Positions, Simulation, Traffic, TrafficOptions, simulate
from .demand import Journeys, Trips
from .network import Network
from .results import Flows

__all__ = [
    "BACKWARD",
    "BOTH",
    "FORWARD",
    "Flows",
    "Journeys",
    "Network",
    "Positions",
    "Roads",
    "Simulation",
    "Traffic",
    "TrafficOptions",
    "Trips",
    "simulate",
]
