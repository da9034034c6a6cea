"""Small maps of which every host holds a whole copy: the standing queries, and the policies.

`map` is a state-based last-writer-wins map: copies that have merged the same entries are equal,
in whatever order those came, unless a copy has run out of room. `anti_entropy` makes the copies
meet, as in Demers and others, "Epidemic algorithms for replicated database maintenance" (1987).
It may import membership and core, and knows no service that uses it.
"""
