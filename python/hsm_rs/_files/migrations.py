"""From each earlier format to the next. These values are history, and never change."""

from collections.abc import Callable, Mapping, Sized
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import cast

import numpy as np
from sklearn.pipeline import Pipeline

from hsm_rs._encoding.descriptors import HOG, DenseSIFT, Descriptor
from hsm_rs._encoding.image_encoder import ImageEncoder
from hsm_rs._features import Features
from hsm_rs._files.locations import relocated
from hsm_rs._files.notation import Record
from hsm_rs._index.index import HSMIndex
from hsm_rs._kernel.additive import Exponent
from hsm_rs._kernel.value_maps import ValueMap
from hsm_rs._region_features import RegionArray
from hsm_rs._runtime import job
from hsm_rs._schema import Training
from hsm_rs._svm.kernels import MappedKernel
from hsm_rs._svm.models import DualModel, Model, PrimalModel

_ENCODERS_1 = ("BagOfWords", "SparseCoding", "FisherVector", "VLAD")


def _descriptor_1(encoder: str, given: object) -> Descriptor | None:
    """Return what a descriptor's name meant in format 1."""
    if isinstance(given, Descriptor) or given == "precomputed":
        return given if isinstance(given, Descriptor) else None
    if given not in ("sift", "color-sift"):
        return HOG(int(str(given)[3:] or 8), block_size=2, orientations=9)
    sparse = encoder == "SparseCoding"
    return DenseSIFT(
        step=6 if sparse else 4,
        sizes=(4, 6) if sparse else (2, 3, 5, 8, 12),
        root=not sparse,
        color=given == "color-sift",
        smoothing=1 / 6,
        contrast_threshold=0.005,
    )


@dataclass
class _Classifier1:
    """The attributes of a format 1 classifier that format 2 holds in another way."""

    map_: ValueMap | None
    p_: Exponent
    weights_: np.ndarray
    #: Only linear kernels had one.
    offset_: np.ndarray | None
    support_vectors_: RegionArray
    support_: np.ndarray
    dual_coef_: np.ndarray

    def model(self, R: np.ndarray, bias: np.ndarray) -> Model:
        if self.map_ is not None:
            return PrimalModel(self.map_.relative_to(self.offset_), self.weights_, bias)
        if self.offset_ is None:
            return DualModel(self.p_, R, None, self.support_vectors_, self.weights_, bias)
        linear = ValueMap("identity")
        support = Features.trusted(self.support_vectors_)  # stored less the offset
        primal = MappedKernel(linear, linear).model(job(-1), support, R, self.weights_.T, bias)
        return replace(primal, u=linear.relative_to(self.offset_))


def _classifier_from_1(state: dict[str, object], count: int | None) -> None:
    parts = {field.name: state.pop(field.name) for field in fields(_Classifier1)}
    old = _Classifier1(**parts)  # type: ignore[arg-type]
    alpha = np.zeros((len(old.dual_coef_), count or old.support_.max(initial=-1) + 1))
    alpha[:, old.support_] = old.dual_coef_
    model = old.model(np.asarray(state["R_"]), np.asarray(state["intercept_"]))
    state.update(model_=model, alpha_=alpha, mean_weights_=None, label_names_=None)
    state.update(held_out_=None, calibration_=None)


def _from_1(record: Record) -> None:
    state = record.state
    if record.name == "ValueMap":
        record.parameters["origin"] = None
    if record.name in _ENCODERS_1:
        record.parameters.update(symmetry="none", foreground=False, min_size=None)
    if record.name in ("FisherVector", "VLAD"):
        record.parameters["word_floor"] = 0.0
    if record.name in ("HSMClassifier", "HSMClassifierCV"):
        record.parameters["probability"] = False
    if record.name == "HSMIndex":
        record.parameters["n_components"] = None
    if record.name == "HSMClassifierCV":
        record.parameters["relationship"] = "shared"
    if not state:
        return
    count = cast(int | None, state.pop("n_samples_fit_", None))
    state["training_"] = Training(count, version="0.1.0")
    if record.name in _ENCODERS_1:
        words, length = np.asarray(state["codebook_"]).shape
        width = words * {"FisherVector": 2 * length, "VLAD": length}.get(record.name, 1)
        state["region_shape_"] = (len(cast(Sized, state["layout_"])), width)
        state["descriptor_"] = _descriptor_1(record.name, record.parameters["descriptor"])
    elif record.name == "HSMIndex":
        count = len(cast(Sized, state["scales_"]))
        state.update(
            paths_=None, code_map_=None, codes_=None, ids_=np.arange(count), next_id_=count
        )
    elif record.name in ("HSMClassifier", "HSMClassifierCV"):
        _classifier_from_1(state, count)


def _adopt_metadata_1(model: object, metadata: Mapping[str, object], file: Path) -> None:
    """Move on to the model what format 1's commands kept beside it."""
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    first, last = steps[0], steps[-1]
    seen, names, labels = (metadata.get(key) for key in ("seen", "names", "label_names"))
    if isinstance(first, ImageEncoder) and hasattr(first, "training_") and isinstance(seen, list):
        with suppress(TypeError, ValueError):  # the user's own metadata, under the same name
            marks = np.array([int(mark, 16) for mark in seen], np.uint64)
            # After training on a feature file, these are the codebook's images alone.
            first.training_ = replace(first.training_, seen=marks, n_images=len(marks))
    if "zero_based" not in metadata or not hasattr(last, "training_"):
        return
    last.training_ = replace(last.training_, zero_based=metadata["zero_based"])
    if isinstance(last, HSMIndex) and isinstance(names, list) and isinstance(names[0], str):
        last.paths_ = relocated([Path(name) for name in names], (".", "."), file)
    elif hasattr(last, "label_names_"):
        last.label_names_ = labels


#: By the version that they read: what changes each object before it is built, and the whole model.
OBJECT_MIGRATIONS: dict[int, Callable[[Record], None]] = {1: _from_1}
MODEL_MIGRATIONS: dict[int, Callable[[object, Mapping[str, object], Path], None]] = {
    1: _adopt_metadata_1
}
