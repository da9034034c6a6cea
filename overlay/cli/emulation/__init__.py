"""The commands that run the emulator."""
