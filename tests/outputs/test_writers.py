import numpy as np
import pytest

from tests.cli.runner import parse_json_lines
from windthrow import Detector
from windthrow.inputs.sources.reader import read_source
from windthrow.outputs.writers import encode_json_lines
from windthrow.scanning.scan import score_chunks
from windthrow.scanning.scan_counts import ScanCounts
from windthrow.settings.inputs import InputSettings


@pytest.mark.parametrize("every_row", [False, True])
def test_each_alert_of_a_table_has_its_own_line_and_record(tmp_path, every_row):
    lines = [f"{cpu:.2f},up" for cpu in np.random.default_rng(0).normal(50, 2, 500)]
    lines[100], lines[300], lines[301], lines[400] = "1,up,too many", "99,up", "120.5,", "inf,up"
    (tmp_path / "a.csv").write_text("\n".join(["cpu,state", *lines, ""]))
    (scored,) = score_chunks(read_source(tmp_path / "a.csv", InputSettings()), Detector(), ScanCounts())
    written = parse_json_lines(encode_json_lines(scored, every_row))
    assert len(written) == (500 if every_row else 3)
    assert [(row["row"], row["source"]["line"], row["record"]) for row in written if row["alert"]] == [
        (300, 302, {"cpu": 99, "state": "up"}),
        (301, 303, {"cpu": 120.5, "state": None}),
        (400, 402, {"cpu": "Infinity", "state": "up"}),
    ]
