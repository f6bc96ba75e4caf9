"""What every tool is built from: its base class, its parameters, and one run of it."""
