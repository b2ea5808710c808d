"""What users see of a run: a live view while it lasts, and a static output afterwards.

Both are drawn from one tree of `parts`, which `runs` lays out as a pure function of a `Trace`.
"""
