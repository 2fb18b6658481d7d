"""The steps of `sam build`. `rillet.local.layers` is their entry point."""
