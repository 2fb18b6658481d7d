"""The AG-UI 1.0 protocol."""
