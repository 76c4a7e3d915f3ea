"""Write the benchmarks' results into docs/performance.md, its chart and the README."""

import json
import re
import sys
from importlib.metadata import version
from pathlib import Path

import jax
import matplotlib.pyplot as plt

ROOT = Path(__file__).parent.parent
PACKAGES = (
    "jax",
    "numpy",
    "scikit-learn",
    "scors",
    "rapidstats",
    "torch",
    "torchmetrics",
    "optax",
    "scipy",
    "scikit-image",
    "jiwer",
    "hotcoco",
)
RIVALS = (
    "NumPy by hand",
    "scikit-learn",
    "scors",
    "rapidstats",
    "torchmetrics",
    "SciPy",
    "pandas",
    "optax",
    "rax",
    "pytrec_eval",
    "scoringrules",
    "scikit-survival",
    "hotcoco",
    "seqeval",
)
ORDER = (
    "ranking",
    "reductions",
    "streams",
    "training",
    "training_loops",
    "compiling",
    "compiling_gradients",
    "first_calls",
    "inference",
    "small_samples",
    "reports",
    "batches",
    "cluster",
    "gate",
    "long_tables",
    "images_and_text",
    "detection",
    "every_metric",
)
# The manual's page leads with these rows, and the README has its HEADLINES.
DECIDING = (
    "ROC AUC, n = 10⁶",
    "ROC AUC, float64 NumPy in, n = 10⁶",
    "vmap of ROC AUC, 1,000 × 10,000",
    "Macro F1, 100 classes, n = 10⁷",
    "MSE, n = 10⁷",
    "MSE, NumPy in, n = 100",
    "`roc_auc_score` of 1000 groups, n = 10⁶",
    "100 updates of four metrics from Python, 256 × 100 logits",
    "Twenty summaries and four metrics in an MLP's training step",
    "Cross-entropy of `linear_logits` and its gradient, 4096 × 128 × 32,768",
    "1000 bootstrap resamples of ROC AUC, n = 10⁵",
    "`evaluate` of AUC and AP, 50 string segments, n = 10⁶",
    "`coco_summary` of 5000 images × 100 detections, a list of arrays",
)
HEADLINES = (
    "ROC AUC, n = 10⁶",
    "vmap of ROC AUC, 1,000 × 10,000",
    "1000 bootstrap resamples of ROC AUC, n = 10⁵",
    "Macro F1, 100 classes, n = 10⁷",
    "`coco_summary` of 5000 images × 100 detections, a list of arrays",
)


def figure(x):
    return f"{x:,.0f}" if x >= 10 else f"{x:.1f}" if x >= 2 else f"{x:.2f}"


def duration(seconds):
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "µs")
    return f"{figure(seconds * scale)} {unit}"


def table(head, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in (head, ["---"] * len(head), *rows))


def speedups(race, with_targets):
    def one(name, seconds):
        ratio, target = seconds / race["seconds"], race["targets"].get(name)
        if target is None or not with_targets:
            return f"{figure(ratio)}× {name}"
        text = f"{figure(ratio)}× {name} ({round(target, 2):g})"
        return text if ratio >= target else f"**{text}**"

    return ", ".join(
        one(*peer) for peer in race["peers"].items() if with_targets or peer[0] in RIVALS
    )


def timings(races):
    rows = [
        [
            race["title"],
            duration(race["seconds"]),
            speedups(race, with_targets=True),
            duration(race["first"]),
            "" if race["memory"] is None else f"{figure(race['memory'] / 1e6)} MB",
        ]
        for race in races
    ]
    return table(["work", "time", "speed beside (target)", "first call", "extra memory"], rows)


def chart(races, path):
    shown = [race for race in races if race["peers"].keys() & set(RIVALS)]
    ax = plt.subplots(figsize=(10, 1 + 0.27 * len(shown)), layout="constrained")[1]
    for place, race in enumerate(shown):
        seconds, name = min((s, name) for name, s in race["peers"].items() if name in RIVALS)
        ratio = seconds / race["seconds"]
        ax.barh(place, ratio - 1, left=1, color="C0" if ratio >= 1 else "C3")
        ax.text(max(ratio, 1), place, f" {figure(ratio)}× {name}", va="center", size="small")
    ax.set_yticks(
        range(len(shown)), [race["title"].replace("`", "") for race in shown], size="small"
    )
    ax.set(xscale="log", xlabel="Speed beside the fastest peer", ylim=(len(shown) - 0.4, -0.6))
    ax.set_xlim(0.5, 4 * ax.get_xlim()[1])
    ax.axvline(1, color="black", linewidth=0.8)
    ax.figure.savefig(path, dpi=90)


def fill(path, text, part="make bench"):
    pattern = rf"(?s)(?<=<!-- {part} -->\n).*?(?=<!-- end -->)"
    path.write_text(re.sub(pattern, lambda _: f"\n{text}\n\n", path.read_text()))


def main(path):
    run = json.loads(Path(path).read_text())
    entries = sorted(
        run["benchmarks"], key=lambda x: ORDER.index(re.search(r"test_(\w+)\.py", x["fullname"])[1])
    )
    races = [x["extra_info"] for x in entries if "title" in x["extra_info"]]
    facts = [line for x in entries for line in x["extra_info"].get("facts", [])]
    cpu, device = run["machine_info"]["cpu"], jax.devices()[0]
    machine = f"{cpu['count']} cores of an {cpu['brand_raw']}"
    machine += "" if device.platform == "cpu" else f", and JAX on {device.device_kind}"
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    by_title = {race["title"]: race for race in races}
    deciding = [by_title[title] for title in DECIDING]
    further = [race for race in races if race["title"] not in DECIDING]
    others = [
        [what, found if met else f"**{found}**", target] for what, found, target, met in facts
    ]
    python = run["machine_info"]["python_version"]
    page = ROOT / "docs" / "performance.md"
    fill(page, f"{timings(deciding)}\n\nMeasured on {machine}, with Python {python}, {versions}.")
    parts = (
        "![Speed beside the fastest peer](performance.png)",
        timings(further),
        table(["measure", "found", "target"], others),
    )
    fill(page, "\n\n".join(parts), "make bench, further rows")
    chart(races, ROOT / "docs" / "performance.png")
    rows = [[t, duration(by_title[t]["seconds"]), speedups(by_title[t], False)] for t in HEADLINES]
    fill(
        ROOT / "README.md",
        f"Warm, in float32, on {machine}:\n\n" + table(["work", "time", "speed beside"], rows),
    )


if __name__ == "__main__":
    main(sys.argv[1])
