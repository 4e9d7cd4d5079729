"""The values that arguments of kernels take. The command line reads them, so no imports here."""

#: Each kernel's exponent as a power mean; None is linear, and "power_mean" takes it from `p`.
EXPONENTS = {"chi2": -1.0, "hi": -float("inf"), "hellinger": 0.0, "linear": None}
KERNELS = (*EXPONENTS, "power_mean")
MAP_METHODS = ("fitted", "fourier")
PENALTIES = ("l2", "l1")
CLASSIFIER_RELATIONSHIPS = ("shared", "weighted", "per_class", "joint", "identity")
INDEX_RELATIONSHIPS = ("auto", "shared", "overlap", "identity")
