"""Commands and queries on runs: submit, decide, cancel, subscribe, audit and delete."""
