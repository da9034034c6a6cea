"""The commands that ask about the whole fleet."""
