from random import Random

from overlay.policy.reader import parse_policy
from overlay.policy.records import Records


def record_edit(name, value):
    wish = f"line = '{name} {value}'" if value else "absent = true"
    text = f"name = 'p'\n[[ensure]]\nfile = '/f'\nrecord = {{1 = '{name}'}}\n{wish}"
    return parse_policy(text, "p", None).assertions[0].operator.edit


def test_what_a_table_remembers_of_its_order_moves_no_line():
    draw = Random(1)
    edits = [record_edit(name, value) for name in "abcdefgh" for value in (None, "1", "/p")]
    columns = edits[0].syntax
    for _ in range(100):
        text = "".join(f"{name} 2\n" for name in sorted(draw.sample("abcdefgh#", 4)))
        kept = Records(text, columns)
        for edit in draw.choices(edits, k=10):
            fresh = Records(kept.render(), columns)
            assert kept.apply(edit) == fresh.apply(edit)
            assert kept.render() == fresh.render()
