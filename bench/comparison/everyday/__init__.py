"""The everyday jobs beside the libraries that a user would otherwise call."""
