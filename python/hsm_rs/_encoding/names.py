"""The values that arguments of encoders take. The command line reads them, so no imports here."""

HOG_CELLS = {"hog8": 8, "hog6": 6, "hog4": 4}
DESCRIPTORS = ("sift", "color-sift", "color", *HOG_CELLS)
ASSIGNMENTS = ("soft", "hard")
SYMMETRIES = ("none", "mirror", "any")
PRECISIONS = ("float32", "bfloat16", "auto")
