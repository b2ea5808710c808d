"""A map's answers, measured against known ones. See docs/evaluation.md."""
