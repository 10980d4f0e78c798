"""The call from the kernels to optional methods written in Python. `plugins.host` receives it."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.jit.pointers import call_function_pointer

LABEL, SCORE, VERIFY = range(3)


@no_alloc_kernel
def call_plugins(config: np.void, stage: int, key: np.void, rows: np.ndarray, count: int, results: np.ndarray) -> None:
    """Pass `count` float32 `rows` of the key's features to the plug-ins, which fill the float64 `results`."""
    rows_address, results_address = np.int64(rows.ctypes.data), np.int64(results.ctypes.data)
    call_function_pointer(config["callback"], stage, key, rows_address, count, results_address)
