"""Retrain all that the router ships: python -m training.routing DATA_DIR"""

import argparse
from pathlib import Path
from random import Random

import numpy as np
import torch

from toolbudget.ranking import hub, minilm
from toolbudget.ranking.encoders import TunedEncoder
from toolbudget.ranking.tool_text import summary
from toolbudget.ranking.vectors import DiskVectors, embed_groups
from toolbudget.ranking.weights import DATA
from training.routing.asking import fit_asking
from training.routing.bundle import bundle_text, bundle_vectors
from training.routing.corpus import Data, Row, load_data
from training.routing.encoder import Tuner
from training.routing.episodes import Stage
from training.routing.network import Network
from training.routing.ranker import fit_heads, fit_ranker

STEPS = ("examples", "asking", "first-stage", "ranker", "second-stage", "example-vectors")
# Going only part of the way from the stock model does better on tools and phrasings unlike the corpus.
_KEPT = 0.7


def scaled(difference: minilm.Weights, share: float) -> minilm.Weights:
    return {name: value if name.endswith(".down") else value * share for name, value in difference.items()}


def tune(data: Data, runs: Path, epochs: list[list[Row]], rate: float, start: Path | None = None) -> minilm.Weights:
    np.savez(untuned := runs / "untuned.npz")
    stock = TunedEncoder(untuned)
    ids = sorted({need[0] for rows in epochs for row in rows for need in row.needs})
    vectors = embed_groups([(summary(data.tools[id]),) for id in ids], stock, DiskVectors())
    torch.manual_seed(0)
    network = Network(
        minilm.read_weights(hub.download_base() / hub.BASE_FILE), start and scaled(dict(np.load(start)), 1 / _KEPT)
    )
    Tuner(network, stock.pieces, data, dict(zip(ids, vectors, strict=True))).tune(epochs, rate)
    return scaled(network.difference(), _KEPT)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds catalogs/mcp and bench/")
    parser.add_argument("--step", action="append", choices=STEPS, help="run only these; default: all, in order")
    parser.add_argument("--epochs", type=int, default=3, help="of the first stage")
    parser.add_argument("--runs", type=Path, default=Path("training/runs"), help="where the first stage is kept")
    options = parser.parse_args()
    steps, runs = options.step or STEPS, options.runs
    runs.mkdir(parents=True, exist_ok=True)
    data, first_stage = load_data(options.data), runs / "first-stage.npz"
    seen = [row for row in data.rows if not data.is_held_out(row)]
    if "examples" in steps:
        (DATA / "examples.json").write_text(bundle_text(data), encoding="utf-8")
    if "asking" in steps:
        np.savez_compressed(DATA / "asking.npz", **fit_asking(data))
    if "first-stage" in steps:
        np.savez_compressed(first_stage, **tune(data, runs, [seen] * options.epochs, 2e-3))
        unseen = sorted({tool.server for id, tool in data.tools.items() if tool.server and data.is_unseen(id)})
        (runs / "unseen-servers.txt").write_text("\n".join(unseen), encoding="utf-8")
    if "ranker" in steps:
        episodes = Stage(data, TunedEncoder(first_stage)).episodes()
        np.savez(DATA / "ranker.npz", **(ranker := fit_ranker(episodes)))
        np.savez(DATA / "heads.npz", **fit_heads(episodes, ranker))
    if "second-stage" in steps:
        rest = [row for row in data.rows if data.is_held_out(row)]
        epochs = [rest + Random(0).sample(seen, len(seen) // 2)]
        np.savez_compressed(DATA / "encoder.npz", **tune(data, runs, epochs, 7e-4, first_stage))
    if "example-vectors" in steps:
        np.savez(DATA / "examples.npz", **bundle_vectors((DATA / "examples.json").read_text("utf-8"), TunedEncoder()))


if __name__ == "__main__":
    main()
