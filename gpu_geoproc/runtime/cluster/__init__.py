"""The Dask back end. It is imported only when a scheduler is set."""
