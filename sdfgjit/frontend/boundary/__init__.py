"""What a trace reads from Python, and the guards that test it again in later calls."""
