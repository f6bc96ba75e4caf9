"""The viewshed of one or many observers."""
