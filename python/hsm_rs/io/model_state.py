"""Models to JSON and arrays, and back. Only the classes and values named here can appear."""

import dataclasses
import math
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

import hsm_rs
from hsm_rs.io.archives import checked_sparse

_SPLITTER = ("n_splits", "shuffle", "random_state")
# Known classes besides hsm_rs.__all__: name -> (module, the parameters kept, if not all).
_OTHER_CLASSES: dict[str, tuple[str, tuple[str, ...] | None]] = {
    "ValueMap": ("hsm_rs.kernel.expansion", None),
    # Not Pipeline's `memory`: it names a folder of pickles.
    "Pipeline": ("sklearn.pipeline", ("steps",)),
    "KFold": ("sklearn.model_selection", _SPLITTER),
    "StratifiedKFold": ("sklearn.model_selection", _SPLITTER),
}
_CSR = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}
_SPANS: dict[str, Any] = {"slice": slice, "range": range}


def encode(value: Any, arrays: dict[str, np.ndarray], where: str = "model") -> Any:
    """Return `value` as JSON, adding its arrays to `arrays`. `where` names it in errors."""
    cls = type(value)

    def each(items: Any) -> list[Any]:
        return [encode(item, arrays, f"{where}[{i}]") for i, item in enumerate(items)]

    if value is None or cls in (bool, int, str):
        return value
    if cls is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    if cls is list:
        return each(value)
    if cls is tuple:
        return {"tuple": each(value)}
    if cls is dict:
        return {"dict": each(map(list, value.items()))}
    if cls in _SPANS.values():
        return {cls.__name__: each([value.start, value.stop, value.step])}
    if cls in _CSR.values():
        return {cls.__name__: each([value.data, value.indices, value.indptr, value.shape])}
    if isinstance(value, np.generic):
        return {"scalar": encode(np.asarray(value), arrays, where)}
    if cls in (np.ndarray, np.memmap):
        if value.dtype.hasobject:
            return {"objects": [list(value.shape), each(value.flat)]}
        name = f"array{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if cls is np.random.RandomState and value.get_state(False)["bit_generator"] == "MT19937":
        return {"random_state": each(value.get_state())}
    if _known_class(cls.__name__) is not cls:
        raise TypeError(
            f"Cannot save {where}, a {cls.__module__}.{cls.__qualname__}: a model file holds only "
            "hsm_rs's estimators, Pipelines of them and plain values. Replace it, or use pickle."
        )
    parameters, state = (
        {name: encode(item, arrays, f"{where}.{name}") for name, item in part.items()}
        for part in _parts(value)
    )
    return {"object": [cls.__name__, parameters, state]}


def decode(node: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    """Undo `encode`. Anything that it could not have written raises."""
    if isinstance(node, list):
        return [decode(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, content),) = node.items()
    if tag == "object":
        name, *parts = content
        return _build(name, *({key: decode(v, arrays) for key, v in p.items()} for p in parts))
    content = decode(content, arrays)
    match tag:
        case "float":
            return float(content)
        case "tuple":
            return tuple(content)
        case "dict":
            return dict(content)
        case "slice" | "range":
            return _SPANS[tag](*content)
        case "csr_array" | "csr_matrix":
            return checked_sparse(_CSR[tag](tuple(content[:3]), shape=content[3]))
        case "scalar":
            return content[()]
        case "array":
            return arrays[content]
        case "objects":
            shape, items = content
            return np.fromiter(items, dtype=object, count=len(items)).reshape(shape)
        case "random_state":
            if not 0 <= content[2] <= len(content[1]) == 624:  # NumPy does not check this
                raise ValueError("a random state's position is out of bounds")
            generator = np.random.RandomState(0)
            generator.set_state(tuple(content))
            return generator
    raise ValueError(f"unknown kind of value {tag!r}")


def _known_class(name: str) -> type | None:
    if name in _OTHER_CLASSES:
        return getattr(import_module(_OTHER_CLASSES[name][0]), name)
    found = getattr(hsm_rs, name) if name in hsm_rs.__all__ else None
    return found if isinstance(found, type) else None


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _kept_parameters(name: str) -> tuple[str, ...] | None:
    return _OTHER_CLASSES.get(name, ("", None))[1]


def _parts(value: Any) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split an object into its constructor's arguments and the state that is set afterwards."""
    if kept := _kept_parameters(type(value).__name__):
        return {name: getattr(value, name) for name in kept}, {}
    if isinstance(value, BaseEstimator):
        fitted = {name: item for name, item in vars(value).items() if _is_fitted_name(name)}
        return value.get_params(deep=False), fitted
    fields = dataclasses.fields(value)
    return (
        {field.name: getattr(value, field.name) for field in fields if field.init},
        {field.name: getattr(value, field.name) for field in fields if not field.init},
    )


def _build(name: str, parameters: dict[str, Any], state: dict[str, Any]) -> Any:
    cls = _known_class(name)
    if cls is None:
        raise ValueError(f"this version of hsm_rs has no class {name!r}")
    if (kept := _kept_parameters(name)) and set(parameters) != set(kept):
        raise ValueError(f"{name} takes {kept}")
    value = cls(**parameters)
    for key, item in state.items():
        if not _is_fitted_name(key) and key not in getattr(cls, "__dataclass_fields__", ()):
            raise ValueError(f"{name} has no state {key!r}")
        object.__setattr__(value, key, item)  # also for frozen dataclasses
    return value
