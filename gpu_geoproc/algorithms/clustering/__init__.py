"""The tools that divide features into groups."""
