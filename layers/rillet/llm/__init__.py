"""Model clients and middleware that validate and retry model output."""
