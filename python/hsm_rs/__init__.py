"""Hyper-spatial matching: compare images over all pairs of regions, weighted by a learned R."""

from importlib import import_module
from typing import Any

# Names load on first use: scikit-learn takes a second to import, which `hsm --help` must not pay.
_MODULES = {
    "encoding.descriptors": ["DenseSIFT", "HOG"],
    "encoding.encoders": ["BagOfWords", "FisherVector", "SparseCoding", "VLAD"],
    "encoding.layout": ["Layout", "pool_regions"],
    "features": ["RegionFeatures"],
    "index": ["HSMIndex"],
    "io.images": ["read_image"],
    "io.model_file": ["load", "save"],
    "kernel.affinity": ["affinity_matrix"],
    "kernel.exact": ["explain_match", "hsm_kernel"],
    "kernel.maps": ["AdditiveKernelMap", "HSMFeatureMap"],
    "kernel.normalizer": ["RegionNormalizer"],
    "kernel.relationship": ["relationship_stability"],
    "kernel.sdp": ["learn_relationship"],
    "kernel.self_similarity": ["SelfSimilarity", "self_similarity"],
    "metrics": ["mean_average_precision", "mean_class_accuracy"],
    "recipes": ["make_recipe"],
    "svm.classifier": ["HSMClassifier"],
    "svm.cross_validation": ["HSMClassifierCV"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "plot":
        return import_module(".plot", __name__)
    if name == "__version__":
        return import_module("._core", __name__).__version__
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return [*__all__, "plot"]
