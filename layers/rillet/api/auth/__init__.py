"""Authentication by OpenID Connect tokens."""
