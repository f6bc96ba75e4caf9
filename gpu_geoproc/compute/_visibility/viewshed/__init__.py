"""The viewshed of one or many observers. Its solver is in `core`, since others build on it."""
