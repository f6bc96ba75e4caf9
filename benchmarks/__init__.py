"""Times the tools beside their peers. README.md has the method."""
