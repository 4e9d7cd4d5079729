"""The files of a feature folder. docs/format.md has their layout.

Rows are only ever added at the end. An image's record is written after its features are on disk,
so the records say how many rows are whole, wherever a writer was stopped.
"""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from hsm_rs._errors import InputError
from hsm_rs._files.archives import FORMAT_VERSION, atomic_write, check_version, reading
from hsm_rs._region_features import RegionArray
from hsm_rs._stored.features import StoredFeatures
from hsm_rs._stored.rows import RowFiles, RowFormat

#: A hash of an image's file, and its marks.
RECORD = np.dtype([("content", "V16"), ("marks", "<u8", 2)])
_FORMAT_NAME = "hsm_rs features"
_KIND = "a feature folder"
_LOCK = ".lock"


@dataclass(frozen=True)
class FeatureFolder:
    path: Path

    @property
    def layout_file(self) -> Path:
        return self.path / "hsm-features.json"

    @property
    def encoder_file(self) -> Path:
        return self.path / "encoder.hsm"

    @property
    def dataset_file(self) -> Path:
        """It appears when the first run has finished."""
        return self.path / "dataset.npz"

    @property
    def _records_file(self) -> Path:
        return self.path / "images.bin"

    def exists(self) -> bool:
        return self.layout_file.is_file()

    def _write_layout(self, rows: RowFormat | None) -> None:
        layout = {"format": _FORMAT_NAME, "version": FORMAT_VERSION, "rows": rows and asdict(rows)}
        with atomic_write(self.layout_file) as file:
            file.write(json.dumps(layout, indent=1).encode())

    def _row_format(self) -> RowFormat | None:
        with reading(self.path, _KIND):
            layout = json.loads(self.layout_file.read_bytes())
            check_version(layout["version"], self.path)
            return layout["rows"] and RowFormat(**layout["rows"])

    def _count(self) -> int:
        file = self._records_file
        return file.stat().st_size // RECORD.itemsize if file.exists() else 0

    def records(self) -> np.ndarray:
        count = self._count()
        return np.fromfile(self._records_file, RECORD, count) if count else np.zeros(0, RECORD)

    @contextmanager
    def _open(self, format: RowFormat, mode: str) -> Iterator[RowFiles]:
        count = self._count()
        with ExitStack() as stack:
            names = (self.path / f"{name}.bin" for name in format.file_names)
            files = [stack.enter_context(open(name, mode)) for name in names]
            yield RowFiles(format, files, count)  # type: ignore[arg-type]

    def features(self, rows: np.ndarray) -> StoredFeatures:
        format = self._row_format()
        assert format is not None
        with reading(self.path, _KIND), self._open(format, "rb") as files:
            return files.features()[rows]

    def size(self) -> int:
        return sum(entry.stat().st_size for entry in self.path.iterdir())

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Make the folder if there is none, and keep other writers out of it."""
        is_taken = self.path.is_dir() and any(
            not p.name.startswith(".") for p in self.path.iterdir()
        )
        if not self.exists() and (is_taken or self.path.is_file()):
            raise InputError(f"{self.path} is in the way. Move it, or choose another output.")
        if not self.path.resolve().parent.is_dir():
            raise FileNotFoundError(
                f"Cannot write {self.path}: its folder does not exist. Create it."
            )
        self.path.mkdir(exist_ok=True)
        try:
            lock = FileLock(self.path / _LOCK).acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another run is writing to {self.path}. Let it finish.") from None
        with lock:
            if not self.exists():
                self._write_layout(None)
            self._row_format()
            yield

    def append(self, X: RegionArray, records: np.ndarray, dtype: str) -> None:
        """Add rows for good. The first ones settle the format, with values of `dtype`."""
        if (format := self._row_format()) is None:
            self._write_layout(format := RowFormat.suiting(X, dtype))
        with self._open(format, "a+b") as rows:
            with reading(self.path, _KIND):
                rows.trim()
            end = rows.count * RECORD.itemsize
            rows.append(X)
            for file in rows.files:
                file.flush()
                os.fsync(file.fileno())
        with open(self._records_file, "ab") as file:
            file.truncate(end)
            file.write(records.tobytes())
            file.flush()
            os.fsync(file.fileno())
