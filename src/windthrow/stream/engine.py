"""Runs batches through the kernels, and owns all memory that they access by address."""

import os
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from windthrow.errors import InputError
from windthrow.settings.detector import DetectorSettings
from windthrow.stream.batch import Batch, Column
from windthrow.stream.batch_validation import unpack_dense_batch, validate_batch
from windthrow.stream.columns import describe_columns, hash_field_name
from windthrow.stream.kernel_config import create_kernel_config
from windthrow.stream.kernels.batch_loop import RUN, link_rows, process_runs, relocate_keys
from windthrow.stream.kernels.model.rebuild import rebuild_model
from windthrow.stream.kernels.results import DETAIL, VERDICT
from windthrow.stream.kernels.workspace import WORKSPACE
from windthrow.stream.local_time import to_local_times
from windthrow.stream.plugins import create_plugins
from windthrow.stream.plugins.host import PluginHost
from windthrow.stream.rules import apply_rules
from windthrow.stream.state.key_table import KeyTable
from windthrow.stream.state.reshaping import get_model_shape, is_same_shape, parse_layout_settings, reshape_block
from windthrow.stream.state.snapshot import SavedKey, encode_key
from windthrow.stream.state.validation import validate_key
from windthrow.stream.state.views import view_fields, view_header
from windthrow.stream.verdicts import Verdicts

_NO_BANDS = np.empty((0, 3))
# Names of fields that no key has are purged past this count, so that a stream of new names does not leak memory.
_MAX_UNUSED_NAMES = 100_000
# Several chunks per thread balance the load; the minimum row count amortises the cost of submitting a chunk.
_CHUNKS_PER_THREAD, _MIN_CHUNK_ROWS = 12, 1000


class _ThreadWorkspace(threading.local):
    def __init__(self) -> None:
        self.array = np.zeros(1, WORKSPACE)


_shared_workspace = _ThreadWorkspace()


@cache
def _get_thread_pool(thread_count: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_count, "windthrow")


# A forked process has none of its parent's threads.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_get_thread_pool.cache_clear)


class Engine:
    def __init__(self, settings: DetectorSettings) -> None:
        self.settings, self.shape, self.thread_count = settings, get_model_shape(settings), 1
        self._configs = create_kernel_config(settings)
        self.config = self._configs[0]
        self.table = KeyTable(settings.seed)
        self.field_names: dict[int, str] = {}
        self.templates: dict[str, NDArray[np.uint8]] = {}
        """The baseline's blocks, from which new keys start. The empty key's is the default."""
        plugins = create_plugins(settings)
        self.host = plugins and PluginHost(plugins, self.config, self.table.slabs)
        # A plug-in may run another detector in the middle of a record, which must not overwrite the workspace.
        self._workspace = _ThreadWorkspace() if plugins else _shared_workspace
        self._max_name_count = _MAX_UNUSED_NAMES
        self._cached_columns: tuple[Sequence[Column], np.ndarray] = (), describe_columns(())
        self._lock = threading.RLock()
        self._processing_thread: int | None = None

    @property
    def lock(self) -> AbstractContextManager[bool]:
        """Must be held for any access to a block, since kernels release the GIL."""
        if self._processing_thread == threading.get_ident():
            raise RuntimeError("re-entrant call: this Detector is processing a batch in the same thread")
        return self._lock

    def process_batch(self, batch: Batch, with_bands: bool = False, is_internal: bool = False) -> Verdicts:
        with self.lock:
            try:
                self._processing_thread = threading.get_ident()
                return self._run_kernels(batch, with_bands, is_internal)
            except BaseException:
                self.table.remove_unallocated_keys()
                raise
            finally:
                self._processing_thread = None

    def _run_kernels(self, batch: Batch, with_bands: bool, is_internal: bool) -> Verdicts:
        keys, columns = batch.keys, self._describe_columns(batch.columns)
        arrays = unpack_dense_batch(batch) if is_internal else validate_batch(batch, len(keys), len(columns))
        key_index, times, start_times, starts, cell_columns, cell_values = arrays
        row_count, cells = len(key_index), (columns, starts, cell_columns, cell_values)
        slots = self._assign_slots(keys, key_index)
        runs, next_rows = np.empty(min(row_count, len(self.table.sizes)), RUN), np.empty(row_count, np.int64)
        runs = runs[: link_rows(slots, self.table.run_by_slot, runs, next_rows)]
        time_arrays = times, to_local_times(times, self.settings.timezone), start_times
        verdicts, details = np.zeros(row_count, VERDICT), np.empty(row_count, DETAIL)
        bands = np.full((len(cell_values), 3), np.nan) if with_bands else _NO_BANDS
        arguments = next_rows, *time_arrays, *cells, bool(batch.has_partial_rows), verdicts, details, bands
        notices: list[np.ndarray] = []
        rebuild_count = 0
        while True:
            pending_count = 0
            for chunk_pending, chunk_rebuilds, chunk_notices in self._process_chunks(runs, row_count, arguments):
                pending_count, rebuild_count = pending_count + chunk_pending, rebuild_count + chunk_rebuilds
                notices += chunk_notices
            if not pending_count:
                return Verdicts(batch, verdicts, details, notices, self.field_names, slots, rebuild_count, bands)
            runs = runs[runs["row"] >= 0]
            self._reallocate_blocks(runs[runs["size"] > 0], cells)
            runs["size"] = 0

    def _process_chunks(self, runs: np.ndarray, row_count: int, arguments: tuple[Any, ...]) -> list[Any]:
        if self.thread_count <= 1 or self.host or row_count < 2 * _MIN_CHUNK_ROWS or len(runs) == 1:
            return [self._process_chunk(runs, arguments)]
        chunk_count = min(self.thread_count * _CHUNKS_PER_THREAD, len(runs), row_count // _MIN_CHUNK_ROWS)
        pool, futures = _get_thread_pool(self.thread_count), []
        try:
            for chunk in np.array_split(runs, chunk_count):
                futures.append(pool.submit(self._process_chunk, chunk, arguments))
            return [future.result() for future in futures]
        finally:  # after a KeyboardInterrupt too, no kernel may outlive the lock
            wait([future for future in futures if not future.cancel()])

    def _process_chunk(self, runs: np.ndarray, arguments: tuple[Any, ...]) -> tuple[int, int, list[np.ndarray]]:
        workspaces = self._workspace.array
        pending, rebuilds, notices = process_runs(self._configs, workspaces, self.table.addresses, runs, *arguments)
        if self.host:
            self.host.raise_pending_error()
        return pending, rebuilds, [workspaces["notices"][0, :notices].copy()] if notices else []

    def _assign_slots(self, keys: Sequence[str], key_index: NDArray[np.int32]) -> NDArray[np.int32]:
        slots = self.table.find_slots(keys)[key_index]
        if len(slots) and slots[slots.argmin()] < 0:
            new_keys = dict.fromkeys(map(keys.__getitem__, np.unique(key_index[slots < 0]).tolist()))
            self.table.add_keys(new_keys)
            for key in new_keys if self.templates else ():
                self._apply_template(key)
            slots = self.table.find_slots(keys)[key_index]
            if slots.min() < 0:
                raise InputError("batch.keys was modified during processing")
        return slots

    def _reallocate_blocks(self, runs: np.ndarray, cells: tuple[np.ndarray, ...]) -> None:
        table, slots = self.table, runs["slot"]
        old_blocks = table.addresses[slots], table.sizes[slots]
        runs["address"] = table.allocate_blocks(runs["size"])
        relocate_keys(self._configs, table.addresses, table.sizes, table.seeds.view(np.uint64), runs, *cells)
        table.release_blocks(*old_blocks)
        for slot in slots.tolist() if self.settings.rules else ():
            self._apply_rules(table.key_by_slot[slot])

    def _apply_rules(self, key: str) -> None:
        apply_rules(self.settings.rules, key, view_fields(self.table.get_block(key)), self.field_names)

    def _describe_columns(self, columns: Sequence[Column]) -> np.ndarray:
        columns = tuple(columns)
        if columns != self._cached_columns[0]:
            if len(self.field_names) > self._max_name_count:
                self._purge_field_names()
            descriptions = describe_columns(columns)
            self._register_field_names(name for name, _ in columns)
            self._cached_columns = columns, descriptions
        return self._cached_columns[1]

    def _register_field_names(self, names: Iterable[str]) -> None:
        self.field_names.update((hash_field_name(name), name) for name in names)

    def _purge_field_names(self) -> None:
        blocks = *map(self.table.get_block, self.table.slot_by_key), *self.templates.values()
        hashes = {*view_fields(block)["name_hash"].tolist() for block in blocks}
        self.field_names = {name_hash: self.field_names[name_hash] for name_hash in hashes}
        self._max_name_count = 2 * len(hashes) + _MAX_UNUSED_NAMES

    def set_templates(self, templates: dict[str, NDArray[np.uint8]], field_names: Iterable[str], digest: str) -> None:
        """Install a baseline. Existing keys restart from it, unless they already have the one with this `digest`."""
        with self.lock:
            self._register_field_names(field_names)
            self.templates = templates
            if self.shape.get("baseline") != digest:
                self.shape["baseline"] = digest
                for key in self.table.slot_by_key:
                    self._apply_template(key)

    def _apply_template(self, key: str) -> None:
        if (template := self.templates.get(key, self.templates.get(""))) is not None:
            table = self.table
            table.put_block(key, template)
            view_header(table.get_block(key))["seed"] = table.seeds.view(np.uint64)[table.slot_by_key[key]]
            self._apply_rules(key)

    def export_templates(self) -> list[bytes]:
        return [self.encode_block(key, block) for key, block in self.templates.items()]

    def import_template(self, saved: SavedKey) -> None:
        """Add one block of a saved baseline to a new engine. It is skipped if its model has a different shape."""
        shape = self.shape | {"baseline": saved.shape.get("baseline", "")}
        if is_same_shape(saved.shape, shape):
            validate_key(saved, self.config)
            self.shape, self.templates[saved.key] = shape, saved.block
            self._register_field_names(saved.field_names)

    def encode_block(self, key: str, block: NDArray[np.uint8]) -> bytes:
        names = [self.field_names[name_hash] for name_hash in view_fields(block)["name_hash"].tolist()]
        return encode_key(SavedKey(key, names, self.shape, block))

    def import_key(self, saved: SavedKey) -> bool:
        """Validate and install `saved`. Return whether its model had a different shape, and was rebuilt."""
        with self.lock:
            key, is_reshaped = saved.key, not is_same_shape(saved.shape, self.shape)
            saved_config = create_kernel_config(parse_layout_settings(saved))[0] if is_reshaped else self.config
            validate_key(saved, saved_config)
            block = reshape_block(saved.block, saved_config, self.config) if is_reshaped else saved.block
            self._register_field_names(saved.field_names)
            self._drop_plugin_state([key])
            self.table.put_block(key, block)
            if is_reshaped:
                if view_header(saved.block)["rebuild_count"]:
                    self._rebuild_model(key)
                self._apply_template(key)
            self._apply_rules(key)
            return is_reshaped

    def _rebuild_model(self, key: str) -> None:
        workspace = self._workspace.array[0]
        workspace["notice_count"], workspace["moment"]["memory"] = 0, self.config["memory"]["record_count"]
        rebuild_model(view_header(self.table.get_block(key)), self.config, workspace)
        if self.host:
            self.host.raise_pending_error()

    def copy_block(self, key: str) -> NDArray[np.uint8]:
        with self.lock:
            return self.table.get_block(key).copy()

    def restore_block(self, key: str, block: NDArray[np.uint8]) -> None:
        """Roll `key` back to an earlier result of `copy_block`."""
        with self.lock:
            if self.host and view_header(block)["rebuild_count"] != view_header(self.copy_block(key))["rebuild_count"]:
                self._drop_plugin_state([key])
            self.table.put_block(key, block)

    def drop_keys(self, keys: list[str]) -> None:
        with self.lock:
            self._drop_plugin_state(keys)
            self.table.remove_keys(keys)

    def _drop_plugin_state(self, keys: list[str]) -> None:
        if self.host:
            for key in self.table.slot_by_key.keys() & keys:
                self.host.plugins.drop_key(int(view_header(self.table.get_block(key))["seed"]))
