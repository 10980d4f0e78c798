"""The source papers' experiments on real data.

python -m benchmarks.papers DIRECTORY [cardio|vd_lod|one_feature|ensembles]...

DIRECTORY holds cardio.csv (ODDS), hcvdat0.csv (UCI), ECGCvdata.csv, heart.csv, cleaned_dataset_Thyroid1.csv and
creditcard_sample.csv (Kaggle). Wine and breast cancer come with scikit-learn.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.ensemble import IsolationForest as ScikitLearnForest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import StandardScaler

from benchmarks.support.timing import measure_cpu_seconds, print_table
from windthrow.evaluation.simulation import create_methods, score_with_methods
from windthrow.methods import (
    Ensemble,
    IsolationForest,
    LocalOutliers,
    LowRankModel,
    NeighbourDistance,
    PrincipalComponents,
    VdLOD,
)
from windthrow.methods.metrics import compute_auroc, compute_average_precision
from windthrow.methods.registry import ROMAN_NUMERALS

SEEDS = range(20)
# Where anomalies are a whole class, they are subsampled to this share, as is usual in outlier benchmarks.
ANOMALY_SHARE = 0.1


def read_csv(directory, name):
    table = pl.read_csv(Path(directory, name), infer_schema=False).rename(str.strip)
    return table.select(pl.all().str.strip_chars())


def to_matrix(table):
    return table.cast(pl.Float64, strict=False).to_numpy(order="c", writable=True)


def load_cardio(directory):
    table = to_matrix(read_csv(directory, "cardio.csv"))
    return table[:, :-1], table[:, -1] == 1


def run_cardio(directory):
    data, truth = load_cardio(directory)
    extended = partial(IsolationForest, max_samples=100, extension_level="full")
    pipelines = [
        ("Forest, 1,000 trees of 256", data, partial(IsolationForest, 1000), 93),
        ("scikit-learn's forest, the same", data, partial(ScikitLearnForest, n_estimators=1000), 93),
        (
            "PCA (90%), forest, 1,000 of 100",
            PrincipalComponents(0.9).fit_transform(data),
            partial(IsolationForest, 1000, 100),
            "",
        ),
        ("Extended forest, 500 of 100", data, partial(extended, 500), ""),
        (
            "PCA (95%), extended forest, 1,000 of 100",
            PrincipalComponents(0.95).fit_transform(data),
            partial(extended, 1000),
            "",
        ),
        (
            "Low-rank model (13), extended forest, 500 of 100",
            LowRankModel(13).fit_transform(data),
            partial(extended, 500),
            120,
        ),
        *(
            (f"The same at rank {rank}", LowRankModel(rank).fit_transform(data), partial(extended, 500), "")
            for rank in (8, 11, 16)
        ),
    ]
    rows = []
    for name, table, forest, published in pipelines:
        orders = [forest(random_state=seed).fit(table).score_samples(table).argsort() for seed in SEEDS]
        true_positives = np.array([truth[order[:177]].sum() for order in orders])
        rows.append(
            (
                name,
                f"{true_positives.mean():.1f} ({true_positives.std(ddof=1):.1f})",
                f"{true_positives.min()}-{true_positives.max()}",
                published,
            )
        )
    print_table(["Cardio: outliers among the top 177", "Mean (SD)", "Range", "Published"], rows)


def load_medical_data(directory):
    cancer, hcv, ecg = load_breast_cancer(), read_csv(directory, "hcvdat0.csv"), read_csv(directory, "ECGCvdata.csv")
    yield "Breast cancer", cancer.data, cancer.target == 0
    yield "HCV", to_matrix(hcv.drop("Sex", "Category")), ~hcv["Category"].str.starts_with("0").to_numpy()
    yield "ECG", to_matrix(ecg.drop("RECORD", "ECG_signal")), (ecg["ECG_signal"] != "NSR").to_numpy()


def subsample_anomalies(data, truth, seed):
    rng, normal = np.random.default_rng(seed), np.flatnonzero(~truth)
    anomalies = rng.permutation(np.flatnonzero(truth))[: round(normal.size * ANOMALY_SHARE / (1 - ANOMALY_SHARE))]
    rows = rng.permutation(np.concatenate([normal, anomalies]))
    return data[rows], truth[rows]


def run_vd_lod_peers(data, truth, seed):
    """Yield each method's name, outlier mask, scores and ground truth."""
    partial_labels = np.where(np.arange(truth.size) < 0.3 * truth.size, truth, -1)
    for name, detector, labels in [
        ("Vd-LOD", VdLOD(random_state=seed), None),
        ("Vd-LOD, 30% of rows labelled", VdLOD(normal_classes=[0], random_state=seed), partial_labels),
        ("LOF", LocalOutliers(), None),
        ("kNN", NeighbourDistance(), None),
        ("Forest", IsolationForest(contamination=0.1, random_state=seed), None),
    ]:
        flagged, scores = detector.fit_predict(data, labels) == -1, detector.anomaly_score(data)
        evaluated_rows = slice(None) if labels is None else labels == -1
        yield name, flagged[evaluated_rows], scores[evaluated_rows], truth[evaluated_rows]
        if name == "Vd-LOD":
            yield "Vd-LOD's candidates", detector.candidates_, scores, truth
    scaled = np.nan_to_num(StandardScaler().fit_transform(data))
    reference = LocalOutlierFactor(contamination=0.1)
    yield "scikit-learn's LOF", reference.fit_predict(scaled) == -1, -reference.negative_outlier_factor_, truth


def run_vd_lod(directory):
    rows = []
    for name, *dataset in [*load_medical_data(directory), ("Cardio", *load_cardio(directory))]:
        results = {}
        for seed in SEEDS:
            for method, flagged, scores, truth in run_vd_lod_peers(*subsample_anomalies(*dataset, seed), seed):
                true_positives = (flagged & truth).sum()
                metrics = (
                    flagged.mean(),
                    true_positives / max(flagged.sum(), 1),
                    true_positives / truth.sum(),
                    compute_auroc(truth, scores),
                )
                results.setdefault(method, []).append(metrics)
        rows += [(name, method, *(f"{mean:.3f}" for mean in np.mean(runs, axis=0))) for method, runs in results.items()]
    print_table(["Data", "Method", "Flagged", "Precision", "Recall", "AUROC"], rows)
    rows = []
    for name, data, _ in load_medical_data(directory):
        sample = np.random.default_rng(0).choice(data, 400, replace=False)
        shares = [
            VdLOD(share, block_ratio=ratio, random_state=0).fit(sample) for ratio in (3, 4) for share in (0.1, 0.15)
        ]
        kept = [f"{model.verified_.sum() / model.candidates_.sum():.0%}" for model in shares]
        rows.append((name, f"{measure_cpu_seconds(partial(VdLOD().fit_predict, sample), 10) * 1e3:.1f}", *kept))
    print_table(
        [
            "400 rows of",
            "Vd-LOD fit and predict, ms",
            "Kept of 0.1",
            "Of 0.15",
            "Of 0.1, block_ratio=4",
            "Of 0.15, block_ratio=4",
        ],
        rows,
    )


def run_one_feature(directory):
    wine = load_wine()
    wine_features = ["flavanoids", "od280/od315_of_diluted_wines", "hue", "color_intensity", "total_phenols"]
    tables = {
        "Wine": pl.DataFrame(wine.data, schema=list(wine.feature_names)).select(wine_features),
        "Heart": read_csv(directory, "heart.csv").select("thalach"),
        "Thyroid": read_csv(directory, "cleaned_dataset_Thyroid1.csv").select("TSH", "FTI", "TT4"),
        "Fraud": read_csv(directory, "creditcard_sample.csv").select("V4", "V14", "V11", "V16", "V12"),
    }
    methods, rows = create_methods("minority"), []
    for name, table in tables.items():
        for column in table.columns:
            counts = [(scores > 0).sum() for scores in score_with_methods(methods, to_matrix(table.select(column)), 0)]
            rows.append((f"{name} ({len(table):,})", column[:15], *counts))
    print_table(["Data (rows)", "Feature", *ROMAN_NUMERALS.values()], rows)
    rows = []
    for name, file, label in [
        ("Heart", "heart.csv", "target"),
        ("Thyroid", "cleaned_dataset_Thyroid1.csv", "binaryClass"),
        ("Fraud", "creditcard_sample.csv", "Class"),
    ]:
        truth = to_matrix(read_csv(directory, file).select(label))[:, 0] == (0 if name == "Heart" else 1)
        aurocs = [
            f"{compute_auroc(truth, scores):.2f}" for scores in score_with_methods(methods, to_matrix(tables[name]), 0)
        ]
        rows.append((name, f"{truth.mean():.1%}", *aurocs))
    print_table(["AUROC on those features together", "Labelled", *ROMAN_NUMERALS.values()], rows)


def run_ensembles(directory):
    rows = []
    for name, *dataset in [("Cardio", *load_cardio(directory)), *load_medical_data(directory)]:
        results = []
        for seed in SEEDS:
            data, truth = subsample_anomalies(*dataset, seed)
            half = len(data) // 2
            models = [
                IsolationForest(random_state=seed),
                *(
                    Ensemble(select=selection, random_state=seed)
                    for selection in (None, "labels", "planted", "consensus")
                ),
            ]
            scores = [model.fit(data[:half], truth[:half]).anomaly_score(data[half:]) for model in models]
            results.append(
                [
                    (compute_auroc(truth[half:], model_scores), compute_average_precision(truth[half:], model_scores))
                    for model_scores in scores
                ]
            )
        rows.append((name, *(f"{area:.3f} / {precision:.3f}" for area, precision in np.mean(results, axis=0))))
    print_table(
        ["AUROC / AP on a held-out half", "Forest", "All members", "By labels", "By planting", "By consensus"], rows
    )


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    experiments = {
        function.__name__.removeprefix("run_"): function
        for function in (run_cardio, run_vd_lod, run_one_feature, run_ensembles)
    }
    for experiment in sys.argv[2:] or experiments:
        experiments[experiment](sys.argv[1])
