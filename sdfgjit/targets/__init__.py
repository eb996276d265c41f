"""What a target has to supply, and how targets are found. Nothing here names a plug-in."""
