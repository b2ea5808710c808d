"""Recorded replies and tool results, and their replay. docs/records.md has the format."""
