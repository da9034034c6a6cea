"""The ConfSolve language: from text to a checked model, and the evaluator that judges solutions.

Every error names its place in the text. It imports no other part of the solver, so a fault in the
compiler cannot hide itself here.
"""

from overlay.solve.language.documents import Document, as_document, read_document
from overlay.solve.language.population import Host
from overlay.solve.language.program import Program, build_model, parse_program, read_program
from overlay.solve.language.source import ModelError, Place
from overlay.solve.language.tree import Model
from overlay.solve.language.values import from_json, previous_from_json, to_json
from overlay.solve.language.verdict import Verdict, Violation, evaluate
from overlay.solve.language.world import Configuration

__all__ = [
    "Configuration",
    "Document",
    "Host",
    "Model",
    "ModelError",
    "Place",
    "Program",
    "Verdict",
    "Violation",
    "as_document",
    "build_model",
    "evaluate",
    "from_json",
    "parse_program",
    "previous_from_json",
    "read_document",
    "read_program",
    "to_json",
]
