"""Everything that does I/O, behind the ports of the core."""
