"""The cluster keys: their files, and their rotation."""
