"""Answers from tables: two programs, their checks, and an answer that is written in code."""
