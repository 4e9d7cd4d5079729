"""The parts of VLFeat that we compare with, through ctypes (Debian: libvlfeat-dev)."""

import ctypes
from ctypes import c_double, c_int, c_size_t, c_void_p
from ctypes.util import find_library
from functools import cache

import numpy as np

KERNELS = {"hi": 6, "linear": 7, "chi2": 8, "hellinger": 9}


class _Filter(ctypes.Structure):
    """The start of VlDsiftFilter, whose accessors are inline and so not in the library."""

    _fields_ = (
        ("geometry", c_int * 13),
        ("flat_window", c_int),
        ("window_size", c_double),
        ("count", c_int),
        ("length", c_int),
        ("frames", ctypes.POINTER(c_double)),
        ("descriptors", ctypes.POINTER(ctypes.c_float)),
    )


@cache
def _library():
    if (path := find_library("vl")) is None:
        raise SystemExit("VLFeat is missing. On Debian: apt-get install libvlfeat-dev")
    vl = ctypes.CDLL(path)
    vl.vl_dsift_new_basic.restype = ctypes.POINTER(_Filter)
    vl.vl_dsift_process.argtypes = [c_void_p] * 2
    vl.vl_imsmooth_f.argtypes = [c_void_p, c_size_t, c_void_p, *[c_size_t] * 3, *[c_double] * 2]
    vl.vl_get_vector_comparison_function_f.restype = c_void_p
    vl.vl_eval_vector_comparison_on_all_pairs_f.argtypes = [*[c_void_p, c_size_t] * 3, c_void_p]
    return vl


def dense_sift(image, step, size, smoothing=1 / 6):
    """Return frames (x, y, scale, contrast) and descriptors of a float32 image, at one scale."""
    vl, (height, width) = _library(), image.shape
    blurred, sigma = np.empty_like(image), size * smoothing
    vl.vl_imsmooth_f(
        blurred.ctypes.data, width, image.ctypes.data, width, height, width, sigma, sigma
    )
    handle = vl.vl_dsift_new_basic(width, height, step, size)
    state = handle.contents
    state.flat_window = 1
    vl.vl_dsift_process(handle, blurred.ctypes.data)
    frames = np.ctypeslib.as_array(state.frames, (state.count, 4)).copy()
    descriptors = np.ctypeslib.as_array(state.descriptors, (state.count, 128)).copy()
    vl.vl_dsift_delete(handle)
    return frames, descriptors


def all_pairs(X, Y, kernel):
    """Return the additive kernel between the rows of two float32 matrices; Y=None is X."""
    vl, other = _library(), X if Y is None else Y
    out = np.empty((len(other), len(X)), np.float32)
    function = vl.vl_get_vector_comparison_function_f(KERNELS[kernel])
    second = None if Y is None else Y.ctypes.data
    vl.vl_eval_vector_comparison_on_all_pairs_f(
        out.ctypes.data, X.shape[1], X.ctypes.data, len(X), second, len(other), function
    )
    return out.T
