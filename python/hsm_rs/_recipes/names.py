"""The values that arguments of recipes take. The command line reads them, so no imports here."""

RECIPES = ("bow", "sparse-ssh", "fisher", "vlad", "best")
POOLINGS = ("bof", "bof+ssh", "spm", "spm+ssh")
