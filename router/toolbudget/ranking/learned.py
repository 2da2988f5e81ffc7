"""What a router has learned from use, and the file that holds it."""

import io
import json
import zipfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from pathlib import Path

import msgspec
import numpy as np

from toolbudget.errors import LoadError
from toolbudget.formats.names import match_serverless
from toolbudget.ranking.call_counts import CallCounts
from toolbudget.ranking.classifier import Classifier, Mix
from toolbudget.tool import Tool

FORMAT_VERSION = 2
_READ_VERSIONS = (1, 2)  # the first had a classifier and no call counts


@dataclass(frozen=True, eq=False)
class Learned:
    """What a router has learned. `to_bytes` gives the file that `learned=` and `load` read.

    Example:
        >>> learned = Learned.from_bytes(Learned().to_bytes())  # or Learned.load(path)
        >>> router = Router("schemas/examples", learned=learned)
    """

    classifier: Classifier | None = None
    """From labelled requests."""
    call_counts: CallCounts | None = None
    """From usage records."""

    def for_tools(self, tools: Sequence[Tool]) -> "Learned":
        """Under the ids of `tools`, where they have come without the servers that they had in training."""
        classifier, counts = self.classifier, self.call_counts
        known = {*(classifier.tool_ids if classifier else ()), *(counts.overall if counts else ())}
        if not (new_ids := {id: name for name, id in match_serverless(tools, known).items()}):
            return self
        if classifier:
            classifier = replace(classifier, sets=[[new_ids.get(id, id) for id in ids] for ids in classifier.sets])
        return Learned(classifier, counts and counts.renamed(new_ids))

    def to_bytes(self) -> bytes:
        header, arrays = {"version": FORMAT_VERSION, "call_counts": self.call_counts and asdict(self.call_counts)}, {}
        if self.classifier:
            arrays = {field.name: getattr(self.classifier, field.name) for field in fields(self.classifier)}
            header |= {name: arrays.pop(name) for name in ("encoder", "sets", "mix")}
        np.savez_compressed(file := io.BytesIO(), header=json.dumps(header), **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, name: str = "the trained model") -> "Learned":
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                arrays = dict(file)
            header = json.loads(str(arrays.pop("header")))
            if (version := header.pop("version")) in _READ_VERSIONS:
                call_counts = msgspec.convert(header.pop("call_counts", None), CallCounts | None)
                return cls(Classifier(mix=Mix(*header.pop("mix")), **header, **arrays) if header else None, call_counts)
        except (ValueError, KeyError, TypeError, EOFError, OSError, zipfile.BadZipFile, msgspec.ValidationError):
            raise LoadError(f"{name}: not a model that `toolbudget train` wrote, or it is damaged") from None
        raise LoadError(f"{name}: format version {version} is newer than this toolbudget reads; upgrade toolbudget")

    @classmethod
    def load(cls, path: str | Path) -> "Learned":
        try:
            return cls.from_bytes(Path(path).read_bytes(), str(path))
        except OSError as error:
            raise LoadError(f"{path}: {error.strerror}") from None
