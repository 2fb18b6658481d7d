"""A package with the name that the official template uses."""
