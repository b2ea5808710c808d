"""Recorded replies and tool results, and their replay. docs/records.md has the format.

A request is matched in two steps. `Matcher`, in record.py, reduces it to the facts that count.
`Recorder.replay`, in replay.py, then looks for a record whose facts have the same digest.
"""
