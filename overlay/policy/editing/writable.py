"""Whether an edit of a key can be written at all, which needs no file to tell."""

from functools import lru_cache

from overlay.core.wording import quote
from overlay.policy.dialects.dialect import matches
from overlay.policy.editing.sections import Setting, parse, remark_start
from overlay.policy.model import KeyEdit, Layout
from overlay.policy.system import Failure


def reads_back(edit: KeyEdit, is_strict: bool = False) -> bool:
    """Whether the names and the value, once written, are read as themselves and nothing more."""
    layout, key, value = edit.syntax, edit.key, edit.value
    dialect = layout.dialect
    if value is None:
        key, value = dialect.split_named(key, "x")
    line = key + (layout.separator + value if value else layout.separator.rstrip())
    try:
        first, *others = parse(f"{line}{dialect.terminator}\n\n", layout, is_strict).items
    except Failure:
        return False
    return (
        isinstance(first, Setting)
        and (first.key == key or dialect.spell(first.key) == dialect.spell(key))
        and (edit.removes or (first.says(value) and others == ["\n"]))
        and (not edit.section or _open_again(layout, tuple(step.name for step in edit.section)))
    )


def flaw(edit: KeyEdit) -> str:
    """Why its program would misread it in any file, if it would."""
    layout, value = edit.syntax, edit.value
    dialect = layout.dialect
    program = f"in {dialect.name} format"
    if len(edit.section) > 1 and not dialect.nests:
        return f"sections do not nest {program}"
    if not dialect.is_generic and not dialect.takes(layout.separator):
        return f"{program}, {quote(layout.separator)} is no separator; leave `separator` out"
    if value is not None and not dialect.is_generic:
        if dialect.needs_section and not edit.section:
            return f"{program}, every key needs a `section`"
        if not matches(dialect.valid_key, edit.key):
            return f"{quote(edit.key)} cannot be given a value {program}"
        if edit.section and dialect.variable(edit.key) in dialect.top_only:
            return f"{program}, {edit.key} is allowed in no section"
        if remark_start(layout, value) < len(value) or not matches(dialect.valid_value, value):
            return f"{program}, {quote(value)} is not one whole value; {dialect.value_hint}"
    if not reads_back(edit, is_strict=True):
        return f"{program} this would not be read back as it is written; check `section` and `key`"
    return ""


@lru_cache(maxsize=64)
def _open_again(layout: Layout, names: tuple[str, ...]) -> bool:
    """Whether sections that are written with these names are found by them."""
    dialect = layout.dialect
    openings = [dialect.opening.replace("%", name) for name in names]
    closings = [dialect.closing.replace("%", name.split()[0]) for name in reversed(names)]
    try:
        section = parse("\n".join([*openings, *closings, ""]), layout)
    except Failure:
        return False
    for name in names:
        if section.settings or list(section.sections) != [dialect.section_name(name)]:
            return False
        section = section.sections[dialect.section_name(name)][0]
    return not section.settings and not section.sections
