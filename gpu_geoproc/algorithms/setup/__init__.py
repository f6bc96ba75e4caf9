"""The tools that check the installation and fetch what it lacks."""
