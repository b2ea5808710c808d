"""Guides a small model through a task, one narrow step at a time."""
