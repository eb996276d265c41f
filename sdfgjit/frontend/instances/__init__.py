"""The user's classes: instances that are taken apart into their fields, and the special methods of any instance."""
