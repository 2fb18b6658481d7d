"""The HTTP interface: routes, authentication, SSE and protocol adapters."""
