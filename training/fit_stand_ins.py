"""Teach o200k_base to stand in for Claude's vocabularies, by learning what each of its tokens costs in them.

    python training/fit_stand_ins.py CATALOGS

The teacher is ctok, so this needs Python 3.12 and the `claude` extra. Recorded bills are too short to show how long
text scales, so text of many kinds is used instead. Run fit_tokens.py afterwards.
"""

import argparse
import gettext
import gzip
import json
import random
import re
import sysconfig
import unicodedata
import uuid
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.sparse.linalg import lsqr

from toolbudget import load_tools
from toolbudget.tokens.counter import Counter, counter_for
from toolbudget.tokens.renderings import RENDERINGS
from toolbudget.tokens.text import COST_UNITS
from toolbudget.tokens.vocabulary import DATA, encoding

TEACHERS = ("claude-sonnet-4-5", "claude-opus-4-7")
LANGUAGES = "de es fr it pt_BR nl pl cs tr id vi ru uk el ar fa he hi ta th ja ko zh_CN zh_TW".split()
CHARACTERS_OF_A_KIND = 700_000
DAMPING = 1.0


def fit_costs(texts: list[str], teacher: Counter) -> bytes:
    """A token's cost starts from its count on its own, and is corrected for its kind, then for itself."""
    vocabulary = encoding("o200k_base")
    pieces = [piece for text in texts for piece in re.findall(r"(?s)\S.{0,160}\S*", text)]
    encoded = [vocabulary.encode_ordinary(piece) for piece in pieces]
    tokens = np.concatenate(encoded)
    starts = np.cumsum([0, *map(len, encoded)])
    uses = csr_array((np.ones(len(tokens)), tokens, starts), shape=(len(pieces), vocabulary.n_vocab))
    described = [_describe(vocabulary.decode_single_token_bytes(at), teacher) for at in range(vocabulary.n_vocab)]
    alone = np.array([cost for cost, _ in described], float)
    kinds = np.unique([kind for _, kind in described], return_inverse=True)[1]
    of_kind = 3 * csr_array((np.ones(len(kinds)), (np.arange(len(kinds)), kinds)))
    missed = np.array([teacher.raw_count(piece) for piece in pieces]) - uses @ alone
    found = lsqr(hstack([uses, uses @ of_kind]), missed, damp=DAMPING, iter_lim=1500)[0]
    costs = alone + found[: len(alone)] + of_kind @ found[len(alone) :]
    return np.clip(np.round(costs * COST_UNITS), 0, 255).astype(np.uint8).tobytes()


def _describe(token: bytes, teacher: Counter) -> tuple[int, str]:
    try:
        text = token.decode()
    except UnicodeDecodeError:
        return len(token), f"{len(token)} bytes"
    # The words around it keep the teacher from dropping its spaces.
    cost = teacher.raw_count(f"a{text} a") - 2 if not text[0].isalnum() else teacher.raw_count(text)
    script = unicodedata.name(text[-1], "").partition(" ")[0] if text[-1].isalpha() else ""
    first = "space" if text[0] == " " else unicodedata.category(text[0])[: 2 if text[0].isalpha() else 1]
    return cost, f"{first} {script or unicodedata.category(text[-1])[0]} {text.isascii()} {min(cost, 3)}"


def sample_texts(catalogs: Path, held_out: bool) -> dict[str, list[str]]:
    """Texts of each kind. The last tenth is held out, so that it comes from other servers and files than the rest."""
    chance = random.Random(0)
    tools = load_tools(catalogs)
    sources = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    blocks = (" ".join(block.split()) for text in topics.values() for block in text.split("\n\n"))
    kinds = {
        "tools": [RENDERINGS["function tags"](tool).texts[0] for tool in tools],
        "descriptions": _pieces("\n\n".join(tool.description for tool in tools)),
        "prose": _pieces("\n\n".join(dict.fromkeys(blocks))),
        "code": [piece for path in sources for piece in _pieces(path.read_text(encoding="utf-8"))],
        "data": [_table(chance, [tool.name for tool in tools]) for _ in range(240)],
        "capitals": _pieces("\n".join(tool.description for tool in tools).upper())[::3],
        **{f"language {language}": _pieces(" ".join(_translations(language)))[:400][::16] for language in LANGUAGES},
    }
    samples: dict[str, list[str]] = {}
    for kind, texts in kinds.items():
        texts = texts[len(texts) * 9 // 10 :] if held_out else texts[: len(texts) * 9 // 10]
        step = 1 + sum(map(len, texts)) // (CHARACTERS_OF_A_KIND // 5 if held_out else CHARACTERS_OF_A_KIND)
        samples.setdefault("other languages" if kind.startswith("language") else kind, []).extend(texts[::step])
    return {kind: texts for kind, texts in samples.items() if texts}


def _pieces(text: str, length: int = 1200) -> list[str]:
    return [text[at : at + length] for at in range(0, len(text) - length, length)]


def _table(chance: random.Random, words: list[str]) -> str:
    """Rows such as a tool returns."""
    makers = [
        lambda: chance.randrange(10 ** chance.randint(1, 9)),
        lambda: round(chance.uniform(0, 1000), 2),
        lambda: str(uuid.UUID(int=chance.getrandbits(128))),
        lambda: "20{}-{}-{}T{}:{}:00Z".format(*(chance.randint(10, 28) for _ in range(5))),
        lambda: chance.choice(words).replace("_", " "),
        lambda: f"https://example.com/{chance.choice(words)}",
        lambda: chance.random() < 0.5,
    ]
    columns = {chance.choice(words): chance.choice(makers) for _ in range(chance.randint(2, 6))}
    rows = [{name: make() for name, make in columns.items()} for _ in range(8)]
    if separator := chance.choice(["", "", "", ",", " | ", " ", " = ", "\t"]):
        return "\n".join(separator.join(map(str, row)) for row in (columns, *(row.values() for row in rows)))
    return json.dumps(rows, **chance.choice([{}, {"indent": 2}, {"separators": (",", ":")}]))


def _translations(language: str) -> Iterator[str]:
    """The longer messages of the system's own programs, where it has them."""
    for path in sorted(Path("/usr/share/locale", language).glob("*/*.mo")):
        if not path.name.startswith("iso"):  # lists of names
            with path.open("rb") as file:
                try:
                    messages = gettext.GNUTranslations(file)._catalog
                except (OSError, UnicodeError, LookupError):
                    continue
            yield from (" ".join(text.split()) for key, text in messages.items() if len(key) > 40)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("catalogs", type=Path, help="a folder of real tools, as sample text")
    texts = [text for some in sample_texts(parser.parse_args().catalogs, held_out=False).values() for text in some]
    for model in TEACHERS:
        costs = fit_costs(texts, counter_for(model, ctok=True))
        (DATA / f"{counter_for(model, ctok=False).family}.costs.gz").write_bytes(gzip.compress(costs, mtime=0))


if __name__ == "__main__":
    main()
