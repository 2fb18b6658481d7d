"""Tool definitions, the tool function handler, and the client that invokes it."""
