"""Detection quality on public labelled streams, and what each part of the detector adds.

python -m benchmarks.quality DATA [--part development|held-out|all] [--ablate]

DATA holds `events/*.parquet` and `servers/*.parquet` (features, `label` and `judged`), `kpi/wsd/*.parquet` and
`kpi/microsoft/*.parquet` (`time`, `value` and `label`), and `nab/` (NAB's series and `labels/combined_windows.json`).
docs/quality.md says where they come from. A third of the series, chosen by a hash of the name, are held out: tune
nothing on them.
"""

import argparse
import json
from hashlib import sha256
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.support.timing import print_table
from windthrow import Detector

MEMBERS = Detector().settings.members
ABLATIONS = {
    "seed 1": {"seed": 1},
    "no verification": {"verification": "none"},
    **{f"without {member}": {"members": [other for other in MEMBERS if other != member]} for member in MEMBERS},
    "forest alone": {"members": ["forest"]},
    "tail alone": {"members": ["tail"]},
    "no context": {"context": [], "smoothing": "off"},
}

# NAB's standard profile
FALSE_DETECTION_COST, PROBATION_SHARE, MAX_PROBATION = 0.11, 0.15, 750
# Service metrics: the share of a series that is not evaluated, the rows around an episode in which an alert detects
# it, and the rows within which false alerts are one page.
WARM_UP_SHARE, TOLERANCE_ROWS, PAGE_ROWS = 0.15, 5, 30


def is_in_part(path, part):
    is_held_out = int.from_bytes(sha256(Path(path).stem.encode()).digest()[:8]) % 3 == 0
    return part == "all" or is_held_out == (part == "held-out")


def evaluate_metric(path, settings):
    """Return F1 over episodes and false pages, and average precision; NaN for a series without an episode."""
    frame = pl.read_parquet(path)
    verdicts, start = Detector(**settings).process(frame["value"], times=frame["time"]), int(WARM_UP_SHARE * len(frame))
    labels, alerts = frame["label"].to_numpy()[start:], verdicts.alert[start:]
    rows = np.flatnonzero(labels)
    if not len(rows):
        return np.nan, np.nan
    episodes, is_false, detected_count = (
        np.split(rows, np.flatnonzero(np.diff(rows) > TOLERANCE_ROWS) + 1),
        alerts.copy(),
        0,
    )
    for episode in episodes:
        span = slice(max(episode[0] - TOLERANCE_ROWS, 0), episode[-1] + TOLERANCE_ROWS + 1)
        detected_count, is_false[span] = detected_count + alerts[span].any(), False
    page_rows = []
    for row in np.flatnonzero(is_false):
        if not page_rows or row >= page_rows[-1] + PAGE_ROWS:
            page_rows.append(row)
    f1 = 2 * detected_count / (len(episodes) + detected_count + len(page_rows))
    return f1, average_precision_score(labels, np.nan_to_num(verdicts.score[start:], nan=-1e30))


def evaluate_stream(path, settings):
    """Return ROC-AUC, average precision, share of episodes with an alert, and share of normal records with one."""
    frame = pl.read_parquet(path)
    is_evaluated = frame["judged"].to_numpy()
    verdicts = Detector(**settings).process(frame.drop("label", "judged"))
    anomalous, score, alert = (
        frame["label"].to_numpy()[is_evaluated] == 1,
        verdicts.score[is_evaluated],
        verdicts.alert[is_evaluated],
    )
    episode = np.cumsum(np.diff(anomalous, prepend=False) & anomalous)
    alerted = len(set(episode[anomalous & alert])) / episode[-1]
    return roc_auc_score(anomalous, score), average_precision_score(anomalous, score), alerted, alert[~anomalous].mean()


def compute_sigmoid(position):
    return -np.tanh(2.5 * position) if position <= 3 else -1.0


def score_nab_series(path, spans, settings):
    """Return NAB's raw score, with the opening of an incident as a detection."""
    frame = pl.read_csv(path, schema={"timestamp": pl.Datetime, "value": pl.Float64})
    times = frame["timestamp"].to_numpy()
    windows = [[int(np.argmax(times == np.datetime64(edge))) for edge in span] for span in spans]
    events = Detector(**settings).process(frame["value"], times=times).events
    probation = min(int(PROBATION_SHARE * len(frame)), MAX_PROBATION)
    credits, penalty = [-1.0] * len(windows), 0.0
    for row in (event.row for event in events if event.status == "opened" and event.row >= probation):
        latest = sum(first <= row for first, _ in windows) - 1
        if latest < 0:
            penalty -= 1
            continue
        first, last = windows[latest]
        if row <= last:
            credits[latest] = max(
                credits[latest], compute_sigmoid((row - last - 1) / (last - first + 1)) / compute_sigmoid(-1)
            )
        else:
            penalty += compute_sigmoid((row - last) / (last - first))
    return sum(credits) + FALSE_DETECTION_COST * penalty


def evaluate_settings(data, part, settings):
    evaluators = {
        "kpi/wsd": evaluate_metric,
        "kpi/microsoft": evaluate_metric,
        "events": evaluate_stream,
        "servers": evaluate_stream,
    }
    suites = [
        np.nanmean(
            [evaluate(path, settings) for path in sorted((data / suite).glob("*.parquet")) if is_in_part(path, part)],
            axis=0,
        )
        for suite, evaluate in evaluators.items()
    ]
    labels = json.loads((data / "nab/labels/combined_windows.json").read_text())
    labels = {name: spans for name, spans in labels.items() if is_in_part(name, part)}
    raw_score = sum(score_nab_series(data / "nab" / name, spans, settings) for name, spans in labels.items())
    nab_score, servers = 50 * (raw_score / sum(map(len, labels.values())) + 1), suites[-1]
    return [
        *(f"{suite[0]:.3f} / {suite[1]:.3f}" for suite in suites),
        f"{servers[2]:.0%}",
        f"{servers[3]:.2%}",
        f"{nab_score:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--part", choices=["development", "held-out", "all"], default="development")
    parser.add_argument("--ablate", action="store_true")
    arguments = parser.parse_args()
    variants = {"defaults": {}} | (ABLATIONS if arguments.ablate else {})
    print_table(
        ["Settings", "WSD", "Microsoft", "Events", "Servers", "Episodes alerted", "False alerts", "NAB"],
        [[name, *evaluate_settings(arguments.data, arguments.part, settings)] for name, settings in variants.items()],
    )


if __name__ == "__main__":
    main()
