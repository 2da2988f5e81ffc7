"""Figures as Markdown."""

from collections.abc import Iterable, Iterator, Sequence

from benchmarks.speed.figures import FIRST_INDEX, PEAK_MEMORY, Figure
from benchmarks.speed.grid import FEATURES
from benchmarks.speed.peers import OURS, PEERS

_LEGEND = """\
Wall time, one call at a time, with the product's own threads. A cell is p50 / p95 of the warm calls, or p50 alone if
there were under 20, and then the cold call in brackets. One time alone is a cold call that was not repeated. No request
is used twice. For the CLI, each is a whole process. An empty cell was not part of the run."""
_PEERS_LEGEND = """\
CPU time on one thread, p50 / p95. Ours includes OpenAI output, and reads each request's history. The peers take none,
so for the 200 turns they get the last two messages pasted in. Our first index gives wall time, and then
the CPU time of all its threads, which is the one to compare."""
_INTERFACE_ORDER = {"tools": 0, "library": 1, "CLI": 2, "HTTP": 3, "MCP": 4}


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def duration(*seconds: float) -> str:
    """In the unit that suits the first."""
    scale, unit = (1000, "ms") if seconds[0] < 0.9995 else (1, "s")
    numbers = (f"{one:.1f}" if abs(one) < 9.95 else f"{one:,.0f}" for one in (one * scale for one in seconds))
    return f"{' / '.join(numbers)} {unit}"


class Notes:
    """Numbers the notes of one table, each once."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def cell(self, figure: Figure | None) -> str:
        if not figure:
            return ""
        note = " ".join((figure.note or "").split())[:300]
        return _cell(figure) + (f" [{self._numbers.setdefault(note, len(self._numbers) + 1)}]" if note else "")

    def __str__(self) -> str:
        return "".join(f"\n\n[{number}] {note}" for note, number in self._numbers.items())


def _cell(figure: Figure) -> str:
    if figure.outcome:
        return "**failed**" if figure.outcome == "failed" else figure.outcome
    if figure.megabytes is not None:
        return f"{figure.megabytes:,.{2 if figure.megabytes < 10 else 0}f} MB"
    if figure.seconds is None:
        return duration(figure.cpu)
    cell = duration(figure.seconds, *([] if figure.p95 is None else [figure.p95]))
    if figure.warm and figure.cold is not None:
        cell += f" ({duration(figure.cold)})"
    return f"{cell}, CPU {duration(figure.cpu)}" if figure.cpu else cell


def _pivot(corner: str, cells: dict[tuple[str, str], Figure]) -> str:
    rows, columns, notes = *(dict.fromkeys(key[at] for key in cells) for at in (0, 1)), Notes()
    lines = [[row, *(notes.cell(cells.get((row, column))) for column in columns)] for row in rows]
    return table([corner, *columns], lines) + str(notes)


def _by_size(corner: str, figures: list[Figure], sizes: Sequence[int]) -> str:
    cells, notes = {(one.interface, one.case, one.size): one for one in figures}, Notes()
    rows = sorted(dict.fromkeys(key[:2] for key in cells), key=lambda row: _INTERFACE_ORDER.get(row[0], 9))
    lines = [[": ".join(row), *(notes.cell(cells.get((*row, size))) for size in sizes)] for row in rows]
    return table([corner, *(f"{size:,} tools" for size in sizes)], lines) + str(notes)


def grid(figures: list[Figure], features: Sequence[str], sizes: Sequence[int]) -> Iterator[str]:
    yield _LEGEND
    for feature in ("input", *(one for one in FEATURES if one in features), PEAK_MEMORY):
        if own := [one for one in figures if one.feature == feature and one.size in sizes]:
            yield _by_size(feature, own, sizes)
    others = {
        (f"{one.feature}, {one.interface}: {one.case}" + (f", {one.size:,} tools" if one.size else ""), "time"): one
        for one in figures
        if one.size is None or one.feature == "unfinished" or (one.outcome == "failed" and one.size not in sizes)
    }
    if others:
        yield _pivot("other", others)


def comparison(figures: list[Figure]) -> Iterator[str]:
    sizes = sorted({one.size for one in figures if one.feature == PEERS})
    yield from [_PEERS_LEGEND] if sizes else ()
    for size in sizes:
        own = [one for one in figures if one.size == size]
        cells = {(one.interface, one.case): one for one in own if one.feature == PEERS}
        for one in own:
            if (one.feature, one.interface, one.case) == ("index", "library", FIRST_INDEX):
                cells[OURS, FIRST_INDEX] = one
        yield _pivot(f"{size:,} tools", cells)
