"""The wiring: settings become adapters, and runs cross to the I/O thread."""
