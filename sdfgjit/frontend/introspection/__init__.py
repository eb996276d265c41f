"""Questions about real Python objects, answered without running any of the user's code."""
