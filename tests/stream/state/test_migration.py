"""A failure here means that the block layout has changed, and needs a new format version and a migration."""

import numpy as np
import pytest

from windthrow.settings.detector import DetectorSettings
from windthrow.stream.kernel_config import create_kernel_config
from windthrow.stream.state import formats, layout
from windthrow.stream.state.snapshot import FORMAT_VERSION


def list_members(dtype):
    """The offsets and types of a record's members, without their names, which are not stored."""
    if dtype.names is None:
        return dtype.str if dtype.subdtype is None else (list_members(dtype.base), dtype.shape)
    return dtype.itemsize, [(dtype.fields[name][1], list_members(dtype[name])) for name in dtype.names]


@pytest.mark.parametrize("record", ["KEY", "FIELD", "SCALING"])
def test_records_match_the_frozen_format(record):
    current, frozen = getattr(layout, record), getattr(formats, f"{record}_V{FORMAT_VERSION}")

    assert list_members(current) == list_members(frozen)
    assert current.names == frozen.names


def test_regions_match_the_frozen_format():
    settings = DetectorSettings(window=100, trees=3, sample_size=32, extension_level=1, shingle=5, calibration="split")

    expected = formats.get_region_bytes_v3(100, 3 * 32, 2, 5, 2048, True)

    assert np.array_equal(create_kernel_config(settings)[0]["region_bytes"], expected)
    assert [getattr(layout, name.upper()) for name in formats.REGIONS_V3] == list(range(layout.REGION_COUNT))


def test_stored_enumerations_keep_their_values():
    roles, hints = ({member.name: member.value for member in enum} for enum in (layout.Role, layout.Hint))

    assert roles == {"UNDECIDED": 0, "GAUGE": 1, "COUNTER": 2, "CATEGORY": 3, "IGNORED": 4}
    assert hints == {"NONE": 0, "IDENTIFIER": 1, "TIMESTAMP": 2, "TOTAL": 3}
