"""The values that arguments of solvers take. The command line reads them, so no imports here."""

LOSSES = ("squared_hinge", "hinge")
SOLVERS = ("auto", "sl", "ga", "exact")
STORES = ("auto", "gram", "stream", "primal")
