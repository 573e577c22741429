"""Arrays, compiled kernels and gradients, with NumPy's conventions."""

from typing import TYPE_CHECKING

from mindc.flow import _methods
from mindc.flow._array import Array, Bunch, from_dlpack
from mindc.flow._constant import Constant
from mindc.flow._control import cond, scan
from mindc.flow._devices import get_gpu_stats, synchronize
from mindc.flow._dtypes import (
    bfloat16,
    bool_,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from mindc.flow._einsum import tensordot
from mindc.flow._functions import FUNCTIONS
from mindc.flow._indexing import index_add
from mindc.flow._kernel import Kernel, kernel, parallelize
from mindc.flow._lazy import LazyTensor, lazy, materialize
from mindc.flow._machine import (
    get_hardware_info,
    get_memory_stats,
    get_num_threads,
    get_simd_width,
    get_tiered_stats,
    release_memory,
    set_num_threads,
)
from mindc.flow._make import asarray, flow
from mindc.flow._numpy_shapes import append, broadcast_arrays, meshgrid, unstack
from mindc.flow._options import Options
from mindc.flow._random import seed
from mindc.flow._shape import copy, shape
from mindc.flow._transforms import grad, value_and_grad, vjp, vmap
from mindc.flow._tree import register_tree, tree_leaves, tree_map

_methods.install()

from_numpy = Bunch.from_numpy
from_list = Bunch.from_list
array = flow

__all__ = [
    "Array",
    "Bunch",
    "Constant",
    "Kernel",
    "LazyTensor",
    "Options",
    "append",
    "array",
    "asarray",
    "bfloat16",
    "bool_",
    "broadcast_arrays",
    "cond",
    "copy",
    "float16",
    "float32",
    "float64",
    "flow",
    "from_dlpack",
    "from_list",
    "from_numpy",
    "get_gpu_stats",
    "get_hardware_info",
    "get_memory_stats",
    "get_num_threads",
    "get_simd_width",
    "get_tiered_stats",
    "grad",
    "index_add",
    "int8",
    "int16",
    "int32",
    "int64",
    "kernel",
    "lazy",
    "materialize",
    "meshgrid",
    "parallelize",
    "register_tree",
    "release_memory",
    "scan",
    "seed",
    "set_num_threads",
    "shape",
    "synchronize",
    "tensordot",
    "tree_leaves",
    "tree_map",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unstack",
    "value_and_grad",
    "vjp",
    "vmap",
]

if TYPE_CHECKING:
    from mindc.flow._stubs import *  # noqa: F403
else:
    globals().update(FUNCTIONS)
    __all__ += list(FUNCTIONS)
