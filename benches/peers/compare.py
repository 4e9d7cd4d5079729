"""Time hsm_rs beside its peers on Scene-15 and synthetic data, and print the ratios.

Needs VLFeat and requirements.txt; `make compare DATA=...` installs the latter and runs this.
"""

import argparse
import os
import platform
import re
import subprocess
import sys
import warnings
from collections import defaultdict
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

#: Each table's comparisons, as module.function.
TABLES = {
    "peers": [
        *("pipeline.files_to_predictions", "learning.scene_fit", "learning.sun_fit"),
        *("learning.many_small", "learning.exact_gram", "coding.descriptors", "coding.words"),
        *("coding.lasso", "coding.mixtures", "reading.libsvm_text"),
    ],
    "commands": ["commands.each_command"],
    "scale": ["scale.dense_fit", "scale.compact_query", "scale.exact_query"],
    "memory": [
        *("scale.beyond_memory", "scale.encoding_disk", "scale.tag_affinity"),
        "pipeline.encoding_memory",
    ],
    "wide": ["wide.features", "wide.others"],
}
#: What holds each side to AVX2. VLFeat and SPAMS use nothing wider anyway.
AVX2 = {
    "HSM_RS_SIMD": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "FAISS_OPT_LEVEL": "avx2",
    "FAISS_SIMD_LEVEL": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}
PACKAGES = [
    "numpy",
    "scipy",
    "scikit-learn",
    "scikit-image",
    "faiss-cpu",
    "spams-bin",
    "liblinear-multicore",
]


def clean_environment():
    """Some machines set these two for old OpenBLAS builds, which would handicap the peers."""
    handicaps = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    return {name: value for name, value in os.environ.items() if name not in handicaps}


def duration(seconds):
    if seconds is None:
        return ""
    if seconds < 1:
        return f"{1e3 * seconds:.3g} ms"
    return f"{seconds:.3g} s" if seconds < 999 else f"{seconds:,.0f} s"


def ratio(row):
    if row.theirs is None:
        return ""
    value = row.theirs / row.ours
    return f"{value:.{0 if value >= 20 else 1 if value >= 1 else 2}f}x"


def cells(row):
    return [row.work, duration(row.ours), row.peer, duration(row.theirs), ratio(row), row.note]


def markdown(heading, lines):
    """Return a table, without its empty columns."""
    used = [i for i in range(len(heading)) if any(line[i] for line in lines)]
    lines = [heading, ["---"] * len(heading), *lines]
    return "\n".join(f"| {' | '.join(line[i] for i in used)} |" for line in lines)


def by_size(rows):
    """Return a table with a column for each size. A cell is the ratio, if any, and our time."""
    works = list(dict.fromkeys(row.work for row in rows))
    sizes = list(dict.fromkeys(row.size for row in rows))
    lines = defaultdict(lambda: dict.fromkeys(sizes, ""))
    for row in sorted(rows, key=lambda row: works.index(row.work)):
        time = duration(row.ours)
        lines[row.work, row.form, row.peer][row.size] = (
            f"{ratio(row)} ({time})" if row.peer else time
        )
    heading = ["Work", "Input", "Peer", *map(str.capitalize, sizes)]
    return markdown(heading, [[*key, *line.values()] for key, line in lines.items()])


def tables(rows):
    if sized := [row for row in rows if row.size]:
        yield by_size(sized)
    if others := [cells(row) for row in rows if not row.size]:
        yield markdown(["Work", "Ours", "Peer", "Its time", "Ratio", "Notes"], others)


def machine():
    from measure import CORES

    from hsm_rs import _core

    cpu = dict(re.findall(r"(model name|cpu family)\s+: (.*)", Path("/proc/cpuinfo").read_text()))
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return (
        f"{CORES} cores of {cpu.get('model name')} (family {cpu.get('cpu family')}), "
        f"{_core.simd_level()}; Python {platform.python_version()}, {versions}, VLFeat 0.9.21."
    )


def run_table(args):
    from inputs import Scenes

    warnings.simplefilter("ignore")  # peers are stopped early on purpose
    (table,), scenes, rows = args.tables, Scenes(args.scene15), []
    for name in TABLES[table]:
        module, function = name.split(".")
        if not args.only or function in args.only:
            for row in getattr(import_module(module), function)(scenes):
                print(" | ".join(filter(None, [*cells(row), row.size, row.form])), flush=True)
                rows.append(row)
    if args.write:
        marked = re.compile(rf"(<!-- {table} -->\n).*?(<!-- /{table} -->)", re.DOTALL)
        text = "\n\n".join([*tables(rows), f"Measured on {machine()}\n"])
        args.write.write_text(marked.sub(lambda m: m[1] + text + m[2], args.write.read_text()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scene15", type=Path, help="the Scene-15 folder")
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--only", nargs="+", help="run some comparisons, such as scene_fit")
    choice.add_argument("--write", type=Path, help="replace the tables in this Markdown file")
    parser.add_argument("--widest", action="store_true", help="do not hold both sides to AVX2")
    parser.add_argument("--prepared", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.prepared:
        return run_table(args)
    for table in args.tables:  # libraries read the environment as they load
        environment = clean_environment() | ({} if args.widest else AVX2)
        subprocess.run(
            [sys.executable, *sys.argv, "--tables", table, "--prepared"],
            env=environment,
            check=True,
        )


if __name__ == "__main__":
    main()
