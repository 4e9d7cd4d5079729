"""The values that arguments of recipes take. The command line reads them, so no imports here."""

RECIPES = ("fast", "best", "deep", "bow", "sparse-ssh", "fisher", "vlad")
POOLINGS = ("bof", "bof+ssh", "spm", "spm+ssh")
