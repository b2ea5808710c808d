"""LLM agents for Jupyter that you can Restart & Run All."""
