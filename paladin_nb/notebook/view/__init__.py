"""What users see of a run or a map: a live view while it lasts, and a static output afterwards.

Both are drawn from one tree of `elements`, which the `*_card` modules lay out as pure functions.
"""
