"""From a model's text to a checked model, in two steps: the second needs its data."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from overlay.files.textfile import read_text
from overlay.solve.language.declarations import Declarations
from overlay.solve.language.documents import Document
from overlay.solve.language.limits import MODEL_BYTES_MAX
from overlay.solve.language.parser import parse
from overlay.solve.language.population import Host, Population
from overlay.solve.language.source import Source
from overlay.solve.language.statements import Statements
from overlay.solve.language.tree import Model
from overlay.solve.language.world import Class


class Program:
    """A parsed model, from which any number of independent Models can be built."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.statements = parse(source)

    @cached_property
    def _outline(self) -> Declarations:
        return Declarations(self.source, self.statements)

    @property
    def classes(self) -> dict[str, Class]:
        """With their members, but no objects."""
        return self._outline.classes

    @property
    def root(self) -> Class:
        """The top level, whose members are the globals."""
        return self._outline.root


def parse_program(text: str, name: str = "model") -> Program:
    return Program(Source(name, text))


def read_program(path: Path) -> Program:
    return parse_program(read_text(path, MODEL_BYTES_MAX), str(path))


def build_model(
    program: Program,
    parameters: Document | None = None,
    hosts: Mapping[str, Sequence[Host]] | None = None,
    changing: bool = False,
) -> Model:
    """`hosts` is by class. `changing` says that there is a previous solution."""
    declarations = Declarations(program.source, program.statements)
    population = Population(declarations, parameters, hosts or {})
    statements = Statements(declarations, changing=changing)
    return Model(
        root=population.objects[0],
        classes=declarations.classes,
        objects=population.objects,
        variables=population.variables,
        constraints=statements.constraints,
        goals=statements.goals,
        maximize=statements.maximize,
        has_change=statements.has_change,
    )
