"""`rillet dev`: a local Lambda emulator without Docker. Not packaged in the layers."""
