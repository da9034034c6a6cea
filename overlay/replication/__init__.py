"""Small maps of which every host holds a copy."""
