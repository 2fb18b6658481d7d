"""Client protocols. Each is a `ProtocolAdapter` over the same runs and log."""
