"""The callback through which the kernels call plug-ins. Plug-ins receive copies, never raw memory."""

import ctypes
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from windthrow.errors import SettingsError
from windthrow.scoring.fixed_point import quantise_rows, unpack_table
from windthrow.stream.kernels.config import FIRST_PLUGIN_MEMBER, PLUGIN_LABELLER
from windthrow.stream.kernels.plugin_callback import LABEL, SCORE
from windthrow.stream.state.layout import INLIERS, KEY, MAX_MEMBERS, REFERENCE_ROWS
from windthrow.stream.state.slabs import SlabAllocator
from windthrow.stream.state.views import view_region

_CALLBACK_TYPE = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * 5)


class KeyModel:
    """A key's current model, valid during one call."""

    def __init__(self, address: int, slabs: SlabAllocator) -> None:
        key = np.frombuffer(ctypes.string_at(address, KEY.itemsize), KEY)[0]
        self._block, self._inlier_count = slabs.view_block(address, int(key["offsets"][-1])), key["inlier_count"]
        self.seed = int(key["seed"])
        """Identifies the key, and seeds its random choices."""
        self.generation = int(key["rebuild_count"])
        """Changes whenever the inliers do."""
        self.feature_count = int(key["feature_count"])

    def copy_inliers(self) -> NDArray[np.float64]:
        """The inliers of the last rebuild. They are saved, so a fit to them is reproducible after a restart."""
        table = view_region(self._block, INLIERS, np.int16, (self.feature_count + 1) // 2, REFERENCE_ROWS, 2)
        return unpack_table(table[:, : self._inlier_count], self.feature_count)


class Plugins(Protocol):
    """Rows are finite and roughly standard normal. Those of `score_row` and `verify_row` are scaled as the inliers."""

    member_count: int
    has_labeller: bool
    has_verifier: bool
    online_state: Any
    """State that cannot be refitted from a key's block, and that a copy of the detector therefore has to include."""

    def label_rows(self, model: KeyModel, rows: NDArray[np.float64]) -> NDArray[np.bool_]:
        """At a rebuild, return which `rows` of the window are outliers."""

    def score_row(self, model: KeyModel, row: NDArray[np.float64]) -> Sequence[float]:
        """Return each member's score. Higher is more anomalous, and NaN is no score."""

    def verify_row(self, model: KeyModel, row: NDArray[np.float64]) -> bool:
        """Return False to reject a candidate."""

    def drop_key(self, seed: int) -> None:
        """Discard all state of the key with this `seed`, which was dropped or replaced."""


class PluginHost:
    def __init__(self, plugins: Plugins, config: np.void, slabs: SlabAllocator) -> None:
        if plugins.member_count > (limit := MAX_MEMBERS - FIRST_PLUGIN_MEMBER):
            raise SettingsError(f"at most {limit} members may be added to the built-in ones")
        self.plugins, self._slabs = plugins, slabs
        self._error: BaseException | None = None
        self._callback = _CALLBACK_TYPE(self._handle_call)
        config["callback"] = ctypes.cast(self._callback, ctypes.c_void_p).value or 0
        config["member_count"] += plugins.member_count
        config["member_weights"][FIRST_PLUGIN_MEMBER : config["member_count"]] = 1
        config["has_plugin_verifier"] = plugins.has_verifier
        if plugins.has_labeller:
            config["labeller"] = PLUGIN_LABELLER

    def _handle_call(self, stage: int, key_address: int, rows_address: int, count: int, results_address: int) -> None:
        results = np.full(self.plugins.member_count if stage == SCORE else count, np.nan)
        # An exception cannot propagate through compiled code, so it is stored until the kernel returns.
        try:
            if self._error is None:
                model = KeyModel(key_address, self._slabs)
                data = np.frombuffer(ctypes.string_at(rows_address, 4 * count * model.feature_count), np.float32)
                rows = np.where(np.isnan(data), 0, data).astype(np.float64).reshape(count, -1)
                if stage == LABEL:
                    results[:] = self.plugins.label_rows(model, rows)
                else:
                    # Quantised as the inliers are, or a constant would differ from all of them.
                    method = self.plugins.score_row if stage == SCORE else self.plugins.verify_row
                    results[:] = method(model, quantise_rows(rows[0]))
        except BaseException as error:
            self._error = error
        ctypes.memmove(results_address, results.tobytes(), results.nbytes)

    def raise_pending_error(self) -> None:
        error, self._error = self._error, None
        if error is not None:
            raise error
