"""The commands that run the emulator: they read options, call `emulator`, and print its results.

Bad input is refused before anything runs. No other command imports the emulator.
"""
