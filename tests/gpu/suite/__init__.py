"""The hardware suite. docs/hardware.md says how to run it."""
