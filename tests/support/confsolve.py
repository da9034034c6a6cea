"""Builds small ConfSolve models and checks configurations against them."""

from overlay.solve.language import (
    Document,
    build_model,
    evaluate,
    from_json,
    parse_program,
    previous_from_json,
)


def build(text, parameters=None, **options):
    document = None if parameters is None else Document("params", parameters)
    return build_model(parse_program(text), document, **options)


def verify(text, values=None, previous=None, parameters=None):
    model = build(text, parameters, changing=previous is not None)
    before = previous and previous_from_json(model, Document("previous", previous))
    return evaluate(model, from_json(model, Document("values", values or {})), before)


def holds(text, values=None, **options):
    return not verify(text, values, **options).violations
