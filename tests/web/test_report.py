"""`windthrow scan --report`, as a command, and its file in a real browser."""

import html
import json
import re
import subprocess
import sys
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect
from sklearn.metrics import precision_score, recall_score

import windthrow
from tests.support.live_messages import ESCAPED_KEYS, SPECIAL_KEYS

STEP_COUNT, START = 2881, datetime(2026, 3, 1)  # ten days


def generate_readings(keys, step_count=STEP_COUNT):
    """Each key has a labelled, detectable burst. The first also has a labelled record with normal values."""
    random, frames = np.random.default_rng(0), []
    for key_index, key in enumerate(keys):
        cpu = 50 + 20 * np.sin(np.arange(step_count) * 2 * np.pi / 288) + random.normal(0, 1.5, step_count)
        is_anomaly = np.isin(np.arange(step_count), step_count // 2 + 100 * key_index + np.arange(3))
        columns = {"cpu": (cpu + 90 * is_anomaly).round(2), "errors": random.normal(20, 2, step_count).round(2)}
        is_anomaly[step_count // 4] |= key_index == 0
        times = [START + timedelta(minutes=5 * step) for step in range(step_count)]
        frames.append(pl.DataFrame({"time": times, "host": key, **columns, "bad": is_anomaly.astype(int)}))
    return pl.concat(frames).sort("time", maintain_order=True)


def run_scan(*arguments, **options):
    command = [sys.executable, "-m", "windthrow", "scan", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, **options)


def generate_report(frame, directory, *arguments):
    """The page's markup without its scripts. The records are passed on standard input."""
    result = run_scan("--report", directory / "out.html", *arguments, input=frame.write_csv())
    assert result.returncode == 0, result.stderr
    assert [file.name for file in directory.iterdir()] == ["out.html"]
    return (directory / "out.html").read_text().partition("</main>")[0]


def parse_table(page, title):
    table = page.partition(f"<h2>{title}</h2>")[2].partition("</table>")[0]
    rows = [list(map(html.unescape, re.findall(r"<t[dh]\b[^>]*>(.*?)</t[dh]>", row))) for row in table.split("<tr")[1:]]
    return {row[0]: dict(zip(rows[0], row, strict=True)) for row in rows[1:]}


def parse_charts(page):
    return list(map(json.loads, re.findall(r'<script type="application/json">(.*?)</script>', page)))


@pytest.fixture(scope="module")
def labelled_report(tmp_path_factory):
    directory, frame = tmp_path_factory.mktemp("report"), generate_readings(SPECIAL_KEYS)
    return frame, generate_report(frame, directory, "--key", "host", "--label", "bad"), directory / "out.html"


def test_each_sensitivity_row_equals_a_scan_with_its_settings(labelled_report):
    frame, page, _ = labelled_report
    rates, accuracy = parse_table(page, "At other sensitivities"), parse_table(page, "Precision and recall")
    assert len(rates) == 5
    for name, row in rates.items():
        verdicts = windthrow.scan(frame.drop("bad"), key="host", gap=float(row["gap"]), alpha=float(row["alpha"]))
        assert int(row["Alerts"]) == verdicts["alert"].sum()
        assert int(row["Incidents"]) == verdicts["incident"].drop_nulls().n_unique()
        assert float(row["Alerts a day"]) == pytest.approx(verdicts["alert"].sum() / 10, rel=0.005)
        for measure, oracle in {"Precision": precision_score, "Recall": recall_score}.items():
            percentage = accuracy[name][measure].partition("%")[0] if verdicts["alert"].any() else 0
            assert float(percentage) == pytest.approx(
                100 * oracle(frame["bad"], verdicts["alert"], zero_division=0), abs=0.06
            )
    assert accuracy["This scan"]["Episodes found"] == "75% (3 of 4)"


def test_the_file_is_self_contained_and_escapes_keys(labelled_report, tab):
    frame, _, file = labelled_report
    tab.goto(file.as_uri())
    for key, escaped_key in zip(SPECIAL_KEYS, ESCAPED_KEYS, strict=True):
        tab.locator("#keys").get_by_role("link", name=escaped_key).click()
        panel = tab.locator(".panel:visible")
        expect(panel.locator("h2 .key")).to_have_text(escaped_key)
        expect(panel.locator("figcaption .key")).to_have_text(["cpu", "errors"])
        panel.locator(".plot .point").first.wait_for()
        markers = panel.locator(".plot").first.evaluate("plot => plot.data[3].y")
        assert set(frame.filter(pl.col("cpu") > 100, host=key)["cpu"]) <= set(markers)
    assert tab.locator("img").count() == 0
    tab.locator("#calibration").scroll_into_view_if_needed()
    expect(tab.locator("#calibration .barlayer .point")).not_to_have_count(0)


def test_the_score_distribution_counts_every_scored_record(labelled_report):
    frame, page, _ = labelled_report
    verdicts, scores = windthrow.scan(frame.drop("bad"), key="host"), parse_charts(page)[-2]
    assert sum(scores["alerts"]) == verdicts["alert"].sum()
    assert sum(scores["counts"]) + sum(scores["alerts"]) == verdicts["score"].count()


def test_a_long_series_is_downsampled_but_keeps_its_extremes_and_incident_starts(tmp_path):
    values = np.random.default_rng(0).uniform(size=300_000).round(7)
    values[200_000], values[250_000] = 9, np.inf
    page = generate_report(pl.DataFrame({"x": values}), tmp_path)
    chart = parse_charts(page)[0]
    points = dict(zip(chart["x"], chart["y"], strict=True))
    assert len(points) < 3200
    assert [points[row + 1] for row in range(199_990, 200_010)] == pytest.approx(values[199_990:200_010], abs=1e-5)
    assert min(filter(lambda y: y is not None, points.values())) == pytest.approx(values[100:].min(), abs=1e-5)
    assert {200_001, 250_001} <= {chart["x"][index] for index in chart["alerts"]}
    assert "Alerts per 100,000 records" in page


@pytest.mark.parametrize(
    ("anomaly", "normal", "options"),
    [("true", "false", []), ("fraud", "ok", ["--fields", "cpu"]), ("x", None, ["--ignore", "bad"])],
)
def test_common_label_spellings_are_recognised(tmp_path, anomaly, normal, options):
    frame = generate_readings(["a"], 900).with_columns(pl.col("bad").replace_strict({1: anomaly, 0: normal}))
    page = generate_report(frame, tmp_path, "--key", "host", "--label", "bad", *options)
    assert parse_table(page, "Precision and recall")["This scan"]["Recall"] == "75% (3 of 4)"


def test_a_short_input_and_an_outlying_time_give_a_correct_report(tmp_path):
    assert "has had 5 of the 64 records" in generate_report(generate_readings(["a"], 5), tmp_path)
    frame = generate_readings(["a"], 289)
    frame[100, "time"] = datetime(2090, 1, 1)
    assert "over 24 hours" in generate_report(frame, tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--label", "bad"], "--label needs --report"),
        (["--report", "in.csv"], "will not write to in.csv"),
        (["--report", "out.html", "--label", "nope"], "no record has the label field 'nope'"),
        (["--report", "out.html", "--label", "cpu"], "which labels mark anomalies"),
    ],
)
def test_invalid_arguments_give_specific_errors(tmp_path, arguments, message):
    generate_readings(["a"], 100).write_csv(tmp_path / "in.csv")
    result = run_scan("in.csv", *arguments, cwd=tmp_path)
    assert (result.returncode, message in result.stderr.splitlines()[-1]) == (1, True)
