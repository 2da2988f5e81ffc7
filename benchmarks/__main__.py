"""Time each feature through each interface that has it, and print the figures as Markdown, with the targets last.

Run it from the repository's root, on an idle Linux machine. It exits with 1 if a cell failed; a missed target is
only reported.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.speed import grid, tables, targets
from benchmarks.speed.workspace import EMBEDDED_UP_TO, Workspace, real_tools, warm_up


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("data", type=Path, help="a folder with catalogs/mcp, bench/ and peers/")
    add("--sizes", type=int, nargs="*", default=[10, 1_000, 10_000, 100_000], metavar="N", help="numbers of tools")
    add("--only", nargs="+", choices=grid.FEATURES, default=grid.FEATURES, metavar="FEATURE", help="of %(choices)s")
    add("--through", nargs="+", choices=grid.INTERFACES, default=grid.INTERFACES, help="the interfaces")
    add("--peers", metavar="PYTHON", help="an interpreter that has the peers installed")
    add("--peer", nargs="+", default=targets.DENSE_PEERS[:2], metavar="NAME", help="which; default: %(default)s")
    add("--embed", action="store_true", help=f"past {EMBEDDED_UP_TO:,} tools too, use real vectors and not random ones")
    add("--patience", type=float, default=2, metavar="SECONDS", help="how long to repeat a call; default: 2")
    options = parser.parse_args()
    if not (options.data / "catalogs/mcp").is_dir():
        parser.error(f"{options.data} has no catalogs/mcp")
    if any(size < 1 for size in options.sizes):
        parser.error("a size is at least 1")
    return options


def main() -> None:
    options, figures = _options(), []
    data, sizes = options.data.resolve(), sorted(set(options.sizes))
    real = len(real_tools(data))
    is_compared = "route" in options.only and "library" in options.through
    try:
        with tempfile.TemporaryDirectory() as scratch:
            warm_up(Path(scratch))
            chosen = tuple(options.only), options.patience, options.embed, options.peers, options.peer
            space = Workspace(data, Path(scratch), *chosen)
            for figure in grid.run(space, sizes, options.through, real if is_compared else None):
                figures.append(figure)
    finally:  # an interrupted run still shows what it has
        parts = *tables.grid(figures, options.only, sizes), *tables.comparison(figures), *targets.growth(figures, sizes)
        print(*parts, targets.targets(figures, sizes, real), sep="\n\n")
    sys.exit(any(figure.outcome == "failed" for figure in figures))


if __name__ == "__main__":
    main()
