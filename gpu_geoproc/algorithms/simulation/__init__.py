"""Tools that step a process through time."""
