"""Errors that name arguments as data, so that the command line can spell them its own way."""

from collections.abc import Callable
from typing import NamedTuple


class Option(NamedTuple):
    """An argument that a message names, perhaps with the value to give it."""

    name: str
    value: str | None = None

    def __str__(self) -> str:
        return self.name if self.value is None else f'{self.name}="{self.value}"'


class Advice(Exception):
    """Its `args` are the pieces of one message: text, and options.

    It is also the one argument of a MemoryError or a warning that names an option.
    """

    def spelled(self, spell: Callable[[Option], str]) -> str:
        return "".join(spell(part) if isinstance(part, Option) else str(part) for part in self.args)

    def __str__(self) -> str:
        return self.spelled(str)


class InputError(Advice, ValueError):
    """Bad data or a bad argument."""
