"""What the caller of `read_dataset` has settled about label files."""

from dataclasses import dataclass
from pathlib import Path

from hsm_rs._errors import Option


class Switch(Option):
    """An argument that is "true" or "false", which Python spells without quotes."""

    def __str__(self) -> str:
        return f"{self.name}={self.value == 'true'}"


@dataclass(frozen=True)
class TableOptions:
    """The arguments of `read_dataset` that have these names."""

    image_folder: Path | None = None
    file_column: str | None = None
    label_column: tuple[str, ...] = ()
    split_column: str | None = None
    multilabel: bool | None = None
    allow_missing: bool = False

    def given(self) -> list[str]:
        """The arguments that were set, of those that only a label file can follow."""
        names = ("image_folder", "file_column", "label_column", "split_column")
        return [name for name in names if getattr(self, name)]
