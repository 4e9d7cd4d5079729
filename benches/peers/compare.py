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


def markdown(rows):
    lines = [["Work", "Ours", "Peer", "Its time", "Ratio", "Notes"], *map(cells, rows)]
    used = [i for i in range(len(lines[0])) if any(line[i] for line in lines[1:])]
    lines = [[line[i] for i in used] for line in lines]
    lines.insert(1, ["---"] * len(used))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def pivoted(rows):
    """Gather the rows named "work, size, form" into one line a work and form."""
    lines, rest = {}, []
    for row in rows:
        if match := re.fullmatch(r"(.*), (tiny|usual|10x), (\w+)", row.work):
            work, size, form = match.groups()
            lines.setdefault((work, form, row.peer), {})[size] = (
                f"{ratio(row)} ({duration(row.ours)})"
            )
        else:
            rest.append(row)
    text = [
        f"| {' | '.join([*key, *(line.get(size, '') for size in ('tiny', 'usual', '10x'))])} |"
        for key, line in sorted(lines.items())
    ]
    heading = ["| Work | Input | Peer | Tiny | Usual | 10x |", "|" + " --- |" * 6]
    return "\n".join([*heading, *text, ""] * bool(text) + [markdown(rest)] * bool(rest))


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
                print(" | ".join(filter(None, cells(row))), flush=True)
                rows.append(row)
    if args.write:
        marked = re.compile(rf"(<!-- {table} -->\n).*?(<!-- /{table} -->)", re.DOTALL)
        text = f"{pivoted(rows)}\n\nMeasured on {machine()}\n"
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
