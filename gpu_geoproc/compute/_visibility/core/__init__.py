"""Observers, and the viewshed and sight-line solvers that the other visibility folders build on.

observers.py and placed.py put observers on the DEM, and plan.py cuts their work into the pieces of
pieces.py. A viewshed is then solved by one of three methods: sweep.py for cpu.py, viewshed.cu for
launchers.py, or viewshed.cpp for compiled.py. Single lines go from tracing.py to crossings.py or
crossings.cu.
"""
