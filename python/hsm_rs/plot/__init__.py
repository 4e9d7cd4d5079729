"""Pictures of how good a model is, where it looks, and what HSM has learned.

Each function returns a matplotlib Figure. Call its `savefig`, or leave it as a notebook cell's
value. A function that takes `ax` draws there instead of in a new figure.
"""

from hsm_rs.plot._places import class_map, evidence, match
from hsm_rs.plot._quality import confusion, precision_recall, reliability
from hsm_rs.plot._regions import affinity, decorrelation, gamma_curve, region, relationship

__all__ = [
    "affinity",
    "class_map",
    "confusion",
    "decorrelation",
    "evidence",
    "gamma_curve",
    "match",
    "precision_recall",
    "region",
    "relationship",
    "reliability",
]
