"""Stored thread data: the thread record, its lease, its event log and its token vault."""
