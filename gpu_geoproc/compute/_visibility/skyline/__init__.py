"""The skyline round each observer, from rays that `core`'s `HorizonSolver` follows."""
