"""Recorded replies and tool results, and their replay. docs/record-format.md has the format.

matching.py reduces a request to the facts that count. recorder.py finds the record with those
facts, or saves a new one. replies.py does this for a model's replies, and calls.py for tools.
"""
