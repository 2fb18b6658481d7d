"""Runs conversations under injected faults, and checks the guarantees to clients."""
