"""Models, and the wrappers that add retries and limits to any of them."""
