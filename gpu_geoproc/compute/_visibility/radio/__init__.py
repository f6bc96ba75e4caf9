"""Signal levels over a DEM.

`compute.radio` has the public names.

model.py has the equations, profiles.py samples the terrain, and cpu.py adds up the link budget.
Their kernel twins are diffraction.cuh, profile.cuh and reception.cuh.
"""
