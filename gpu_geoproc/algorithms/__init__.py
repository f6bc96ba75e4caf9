"""The Processing tools, in a folder for each family.

A tool's file is named after its id. Files that start with an underscore are a family's helpers.
"""
