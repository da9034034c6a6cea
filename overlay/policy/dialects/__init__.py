"""How each program reads its configuration, described once, as data.

`dialect` says what can be described. `assignments` has the programs that read `key = value`,
`directives` those that read `key value`, and `catalog` chooses one for a file. No other code knows
a program by name. Each description follows its program's manual, and tests/policy/test_programs.py
holds it against the program itself. This package imports nothing else of Overlay.
"""
