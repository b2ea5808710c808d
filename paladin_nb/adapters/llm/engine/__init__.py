"""Runs the embedded model: llama.cpp in a child process, with weights from the hub or a path."""
