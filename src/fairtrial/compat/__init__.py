"""Released names that nothing here uses any more. `moved.toml` serves them from their old places."""
