"""One attempt of a run, under a lease: deadlines, tool calls and finalization."""
