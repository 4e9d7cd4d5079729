"""The data sets with published tables. The command line reads them, so no imports here."""

BENCHMARKS = ("scene15", "indoor67", "sun397", "voc2007", "caltech101", "caltech256")
