"""Commands that act on a deployment: `rillet chat`, `check` and `rotate-key`."""
