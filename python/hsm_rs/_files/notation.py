"""Models to JSON and arrays, and back. Only `Saved` classes and the values here can appear."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.pipeline import Pipeline

from hsm_rs._files.archives import Json, checked_sparse
from hsm_rs._files.locations import anchor_of, relocated
from hsm_rs._schema import SAVED_CLASSES

_SPLITTERS = ("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold")
#: The classes of scikit-learn that may appear, and the arguments that are kept of each.
_FOREIGN: dict[type, tuple[str, ...]] = {
    Pipeline: ("steps",),  # not `memory`, which names a folder of pickles
    **{getattr(model_selection, n): ("n_splits", "shuffle", "random_state") for n in _SPLITTERS},
}
_CSR = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}
_SPANS = {"slice": slice, "range": range}


def schema_of(cls: type) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """Return the names of the parameters and of the state that are saved, if any are."""
    if cls in _FOREIGN:
        return _FOREIGN[cls], ()
    if not is_dataclass(cls) or cls not in SAVED_CLASSES.values():
        return None
    return tuple(parameter.name for parameter in fields(cls)), SAVED_CLASSES[cls.__name__]._STATE


@dataclass
class Writer:
    """Turns values into JSON for `file`, and collects their arrays."""

    file: Path
    #: Attributes to leave out of every object.
    omitted: tuple[str, ...] = ()
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def _each(self, items: Iterable[object], where: str) -> list[Json]:
        return [self.write(item, f"{where}[{i}]") for i, item in enumerate(items)]

    def write(self, value: object, where: str = "model") -> Json:
        """`where` names the value in errors."""
        if isinstance(value, np.generic):
            return {"scalar": self.write(np.asarray(value), where)}
        match value:
            case None | bool() | int() | str():
                return value
            case float():
                return value if math.isfinite(value) else {"float": repr(value)}
            case Path():
                return {"path": str(value)}
            case list([Path(), *_]):
                names = np.array([str(path) for path in value])
                return {"paths": [self.write(names), list(anchor_of(value, self.file))]}
            case list():
                return self._each(value, where)
            case tuple():
                return {"tuple": self._each(value, where)}
            case dict():
                return {"dict": self._each(map(list, value.items()), where)}
            case slice() | range():
                return {
                    type(value).__name__: self._each([value.start, value.stop, value.step], where)
                }
            case sparse.csr_array() | sparse.csr_matrix():
                parts = [value.data, value.indices, value.indptr, value.shape]
                return {type(value).__name__: self._each(parts, where)}
            case np.ndarray() if value.dtype.hasobject:
                return {"objects": [list(value.shape), self._each(value.flat, where)]}
            case np.ndarray() if not np.ma.isMaskedArray(value):
                self.arrays[name := f"array{len(self.arrays)}"] = value
                return {"array": name}
            case np.random.RandomState() if value.get_state(False)["bit_generator"] == "MT19937":
                return {"random_state": self._each(value.get_state(), where)}
        cls = type(value)
        if (schema := schema_of(cls)) is None:
            raise TypeError(
                f"Cannot save {where}, a {cls.__module__}.{cls.__qualname__}: a model file holds "
                "only hsm_rs's classes, Pipelines of them and plain values. Use pickle."
            )
        parts = [
            {
                n: self.write(getattr(value, n), f"{where}.{n}")
                for n in names
                if hasattr(value, n) and n not in self.omitted
            }
            for names in schema
        ]
        return {"object": [cls.__name__, *parts]}


@dataclass
class Record:
    """An object as a file holds it, before it is migrated and built."""

    name: str
    parameters: dict[str, object]
    state: dict[str, object]

    def build(self) -> object:
        known = {**SAVED_CLASSES, **{cls.__name__: cls for cls in _FOREIGN}}
        if self.name not in known or (schema := schema_of(known[self.name])) is None:
            raise ValueError(f"this version of hsm_rs has no class {self.name!r}")
        # A missing parameter would take today's default, which may not be the one it trained with.
        if set(self.parameters) != set(schema[0]) or not set(self.state) <= set(schema[1]):
            raise ValueError(f"the attributes of {self.name} are not those of its schema")
        value = known[self.name](**self.parameters)
        vars(value).update(self.state)
        return value


@dataclass
class Reader:
    """Undoes `Writer`. Anything that it could not have written raises."""

    file: Path
    arrays: Mapping[str, np.ndarray]
    migrations: list[Callable[[Record], None]]

    def read(self, node: Json) -> object:
        if isinstance(node, list):
            return [self.read(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        match tag, content:
            case "object", [str(name), dict(parameters), dict(state)]:
                parts = ({key: self.read(v) for key, v in p.items()} for p in (parameters, state))
                record = Record(name, *parts)
                for migrate in self.migrations:
                    migrate(record)
                return record.build()
        match tag, self.read(content):
            case "float", str(text):
                return float(text)
            case "path", str(text):
                return Path(text)
            case "tuple", list(items):
                return tuple(items)
            case "dict", list(items):
                return dict(items)
            case "slice" | "range", list(items):
                return _SPANS[tag](*items)
            case "csr_array" | "csr_matrix", [data, indices, starts, shape]:
                return checked_sparse(_CSR[tag]((data, indices, starts), shape=shape))
            case "scalar", np.ndarray() as array:
                return array[()]
            case "array", str(name):
                return self.arrays[name]
            case "objects", [list(shape), list(items)]:
                return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
            case "paths", [np.ndarray() as names, [str(root), str(from_file)]]:
                return relocated([Path(name) for name in names], (root, from_file), self.file)
            case "random_state", [
                str(name),
                np.ndarray() as keys,
                int(position),
                int(has),
                float(gauss),
            ]:
                if not 0 <= position <= len(keys) == 624:  # NumPy does not check this
                    raise ValueError("a random state's position is out of bounds")
                generator = np.random.RandomState(0)
                generator.set_state((name, keys, position, has, gauss))
                return generator
        raise ValueError(f"unknown kind of value {tag!r}")
