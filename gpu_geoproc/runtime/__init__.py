"""What every tool runs on: the choice of back end, the memory budget, the runner, progress."""
