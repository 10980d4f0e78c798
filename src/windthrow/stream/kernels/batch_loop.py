"""Processes a batch in one compiled call, key by key, so that each key's block is fetched from memory once."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.batch import MAX_FIELDS, NO_TIME
from windthrow.stream.kernels.block_allocation import add_fields, copy_key, find_field, load_cells, needs_model
from windthrow.stream.kernels.prefetching import prefetch_keys
from windthrow.stream.kernels.record_pipeline import process_record
from windthrow.stream.state.accessors import compute_offsets, get_fields, get_key

RUN = np.dtype(
    [
        ("slot", "i8"),
        ("row", "i8"),  # the key's next row in the batch; -1 after its last
        ("last_row", "i8"),
        ("size", "i8"),  # of the block that must be allocated before it can continue, or 0
        ("field_count", "i8"),
        ("address", "i8"),  # of that block, once it has been allocated
    ]
)

# A record adds at most three notices per field.
_MAX_RECORD_NOTICES = 3 * MAX_FIELDS + 1


@no_alloc_kernel
def link_rows(slots: np.ndarray, run_by_slot: np.ndarray, runs: np.ndarray, next_rows: np.ndarray) -> int:
    """Link each key's rows into a run, and return the run count. `run_by_slot` is all -1 on entry and on return."""
    run_count = 0
    for row in range(len(slots)):
        slot, next_rows[row] = slots[row], -1
        if run_by_slot[slot] < 0:
            run, run_by_slot[slot] = runs[run_count], run_count
            run["slot"], run["row"], run["size"], run["address"] = slot, row, 0, 0
            run_count += 1
        else:
            run = runs[run_by_slot[slot]]
            next_rows[run["last_row"]] = row
        run["last_row"] = row
    for index in range(run_count):
        run_by_slot[runs[index]["slot"]] = -1
    return run_count


@no_alloc_kernel
def process_runs(
    configs: np.ndarray,
    workspaces: np.ndarray,
    addresses: np.ndarray,
    runs: np.ndarray,
    next_rows: np.ndarray,
    times: np.ndarray,
    local_times: np.ndarray,
    start_times: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    cell_columns: np.ndarray,
    cell_values: np.ndarray,
    has_partial_rows: bool,
    verdicts: np.ndarray,
    details: np.ndarray,
    bands: np.ndarray,
) -> tuple[int, int, int]:
    """Process each run until it ends, needs a larger block, or could overflow the notice buffer.

    Return the numbers of unfinished runs, of rebuilt models, and of notices in the workspace.
    """
    config, workspace, pending_count = configs[0], workspaces[0], 0
    workspace["with_bands"], workspace["rebuild_count"], workspace["notice_count"] = len(bands) > 0, 0, 0
    workspace["is_partial"] = has_partial_rows
    for index in range(len(runs)):
        run = runs[index]
        address = addresses[run["slot"]]
        if index + 2 < len(runs):
            prefetch_keys(config, addresses[runs[index + 1]["slot"]], addresses[runs[index + 2]["slot"]])
        while run["row"] >= 0 and workspace["notice_count"] + _MAX_RECORD_NOTICES <= len(workspace["notices"]):
            workspace["row"] = row = run["row"]
            first, end = starts[row], starts[row + 1]
            indices, values = cell_columns[first:end], cell_values[first:end]
            if not address:
                run["field_count"] = 0
                for value in values:
                    run["field_count"] = min(run["field_count"] + (not np.isnan(value)), MAX_FIELDS)
                run["size"] = compute_offsets(config["region_bytes"], run["field_count"], False, workspace["offsets"])
                break
            key = get_key(address)
            new_count = load_cells(key, workspace, columns, indices, values)
            if new_count or key["has_model"] != needs_model(key):
                run["field_count"] = count = key["field_count"] + new_count
                run["size"] = compute_offsets(config["region_bytes"], count, needs_model(key), workspace["offsets"])
                break
            workspace["time"], workspace["local_time"] = times[row], local_times[row]
            workspace["start_time"] = start_times[row] if len(start_times) else NO_TIME
            process_record(key, config, workspace, verdicts[row], details[row])
            if len(bands):
                _write_bands(key, columns, indices, values, bands[first:end])
            run["row"] = next_rows[row]
        pending_count += run["row"] >= 0
    return pending_count, workspace["rebuild_count"], workspace["notice_count"]


@no_alloc_kernel
def _write_bands(key: np.void, columns: np.ndarray, indices: np.ndarray, values: np.ndarray, bands: np.ndarray) -> None:
    fields = get_fields(key)
    for cell in range(len(indices)):
        index = -1 if np.isnan(values[cell]) else find_field(fields, columns[indices[cell]])
        if index >= 0 and not np.isnan(fields[index]["signal"]):
            field = fields[index]
            bands[cell, 0] = field["signal"]
            bands[cell, 1], bands[cell, 2] = field["expected_low"], field["expected_high"]


@no_alloc_kernel
def relocate_keys(
    configs: np.ndarray,
    addresses: np.ndarray,
    sizes: np.ndarray,
    seeds: np.ndarray,
    runs: np.ndarray,
    columns: np.ndarray,
    starts: np.ndarray,
    cell_columns: np.ndarray,
    cell_values: np.ndarray,
) -> None:
    """Copy the keys of `runs` to their newly allocated blocks, and update `addresses` and `sizes`."""
    for index in range(len(runs)):
        run = runs[index]
        source, first, end = addresses[run["slot"]], starts[run["row"]], starts[run["row"] + 1]
        has_model = source != 0 and needs_model(get_key(source))
        copy_key(configs[0], source, run["address"], seeds[run["slot"]], run["field_count"], has_model)
        addresses[run["slot"]], sizes[run["slot"]] = run["address"], run["size"]
        indices, values = cell_columns[first:end], cell_values[first:end]
        add_fields(get_key(run["address"]), run["field_count"], columns, indices, values)
