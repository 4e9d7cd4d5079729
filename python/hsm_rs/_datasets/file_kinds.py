"""What a file holds, judged by its first bytes."""

import codecs
import re
import zipfile
from enum import Enum, auto
from pathlib import Path

import numpy as np

from hsm_rs._datasets.folders import IMAGE_NAME, is_image, require_path
from hsm_rs._files.archives import FormatError, reading
from hsm_rs._files.feature_folder import FeatureFolder

GZIP_MAGIC = b"\x1f\x8b"
BZIP2_MAGIC = b"BZh"
TABLE_SUFFIXES = (".csv", ".tsv")

_HEAD_BYTES = 1 << 16
_NAME_LENGTH = 512
_ZIP_MAGICS = (b"PK\x03\x04", b"PK\x05\x06")
_LIBSVM_ROW = re.compile(r"^[ \t]*(\S+[ \t]+)?(qid:\d+[ \t]+)?\d+:\S", re.MULTILINE)


class Kind(Enum):
    FOLDER = auto()
    FEATURE_FOLDER = auto()
    IMAGE = auto()
    #: A CSV file or a list: any text but LIBSVM's.
    TABLE = auto()
    NPY = auto()
    NPZ = auto()
    LIBSVM = auto()
    OTHER = auto()


FEATURE_KINDS = (Kind.FEATURE_FOLDER, Kind.NPY, Kind.NPZ, Kind.LIBSVM)


def kind_of(path: Path) -> Kind:
    """Tell what `path` holds. A model, a workbook or a packed data set is an error that says so."""
    require_path(path)
    if path.is_dir():
        return Kind.FEATURE_FOLDER if FeatureFolder(path).exists() else Kind.FOLDER
    if not path.is_file():
        raise FormatError(f"{path} is a pipe or a device. Save its content to a file first.")
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(np.lib.format.MAGIC_PREFIX):
        return Kind.NPY
    if head.startswith(_ZIP_MAGICS):
        _require_arrays(path)
        return Kind.NPZ
    if is_image(path):
        return Kind.IMAGE
    if not head:
        raise FormatError(f"{path} is empty, but data needs at least one row. Check the path.")
    if path.suffix.lower() in TABLE_SUFFIXES:
        return Kind.TABLE
    if {".tar", ".tgz", *TABLE_SUFFIXES}.intersection(path.suffixes[-2:]):
        raise _packed(path)
    if head.startswith((GZIP_MAGIC, BZIP2_MAGIC)):
        return Kind.LIBSVM
    if b"\0" in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return Kind.OTHER
    text = re.sub(r"#[^\r\n]*", "", head.decode("utf-8-sig", errors="replace"))
    row = _LIBSVM_ROW.search(text)
    # A name such as "12:30 beach.jpg" starts as a row does.
    is_libsvm = row and not IMAGE_NAME.search(text[: row.end() + _NAME_LENGTH])
    return Kind.LIBSVM if is_libsvm else Kind.TABLE


def _require_arrays(path: Path) -> None:
    with reading(path, "an npz file"), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if "manifest.npy" in names:
        raise FormatError(f"{path} is an hsm_rs model or index, not data. Give images or features.")
    if "xl/workbook.xml" in names or "content.xml" in names:
        raise FormatError(f'{path} is a workbook. Save the labels as "CSV UTF-8".')
    if not all(name.endswith(".npy") for name in names):
        raise _packed(path)


def _packed(path: Path) -> FormatError:
    return FormatError(f"{path} is an archive. Unpack it, and give what it holds.")
