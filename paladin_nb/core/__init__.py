"""Types, ports and the reasoning loop. Imports pydantic and nothing else."""
