"""The public `ChatModel`, and the factory that builds the configured model."""
