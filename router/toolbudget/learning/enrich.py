"""Write examples and links for tools with the user's own chat model."""

import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from toolbudget.asking import BatchJob
from toolbudget.atomic import check_writable, has_content
from toolbudget.errors import ChatError, InputError
from toolbudget.learning.enrich_plan import EnrichPlan
from toolbudget.learning.enrich_prompt import Batch
from toolbudget.ranking.vectors import Progress
from toolbudget.sources.examples import Enrichment, read_examples
from toolbudget.tool import Tool

# A user's lines have a list and no fingerprint, and a line that they edited still has its end.
_OWN_LINE = re.compile(rb'\{"id": (?:[^[]*|(?!.*\}\s*$).*"fingerprint".*)')


@dataclass
class EnrichReport:
    written: int = 0
    unknown_links: int = 0
    """Links that named no tool, and were dropped."""
    failed: dict[str, str] = field(default_factory=dict)
    """The cause, by tool id."""


def resume(path: Path) -> dict[str, Enrichment]:
    """What earlier runs wrote. A killed one can leave half of its last line, which is removed."""
    check_writable(path)
    if not has_content(path):
        return {}
    *lines, last = path.read_bytes().split(b"\n")
    if _OWN_LINE.fullmatch(last) and all(b'"examples"' in line or b'ed_by"' in line for line in lines if line.strip()):
        try:
            json.loads(last)
        except ValueError:
            os.truncate(path, path.stat().st_size - len(last))
    return read_examples(path) if has_content(path) else {}


def enrich(
    plan: EnrichPlan, chat: Callable[[str], str], path: Path, *, workers: int = 4, progress: Progress | None = None
) -> EnrichReport:
    """Ask the plan's prompts, and append to `path` as each answer arrives."""
    job = _Job(plan, chat, path, progress)
    if plan.batches:
        job.append("")  # a path that cannot be written fails before anything is paid for
    job.run(plan.batches, workers)
    return job.report


class _Job(BatchJob[Batch]):
    def __init__(self, plan: EnrichPlan, chat: Callable[[str], str], path: Path, progress: Progress | None) -> None:
        super().__init__(chat, len(plan.rows), progress)
        self._plan, self._path = plan, path
        self.report = EnrichReport(failed=self.failed)

    def append(self, text: str) -> None:
        try:
            with self._path.open("a+b") as file:
                file.seek(max(0, file.tell() - 1))
                is_open_line = file.read(1) not in (b"", b"\n")  # as an editor may leave it
                file.write(b"\n" * is_open_line + text.encode())
        except OSError as error:
            raise InputError(f"{self._path}: cannot be written: {error.strerror}") from None

    def handle(self, batch: Batch) -> None:
        cause = "the answer held no line of JSON with its name and examples"
        try:
            found, unknown_links = batch.read(self.ask(batch.prompt()))
        except ChatError as error:
            if not error.of_prompt:
                raise
            if batch.describes_siblings and batch.siblings:
                # The prompt may be too long for the model, or a filter may have caught one sibling's text.
                self.complete(replace(batch, describes_siblings=False))
                return
            found, unknown_links, cause = {}, 0, str(error)
        if found:
            self._save(found, unknown_links)
        self.ask_again(batch, [tool for tool in batch.tools if tool.id not in found], cause)

    def _save(self, found: dict[str, Enrichment], unknown_links: int) -> None:
        text = "".join(self._line(self._plan.catalog.by_id[id], written) for id, written in found.items())
        with self.lock:
            self.append(text)
            self.report.written += len(found)
            self.report.unknown_links += unknown_links
            self.count_saved(len(found))

    def _line(self, tool: Tool, written: Enrichment) -> str:
        catalog = self._plan.catalog

        def shortest(id: str) -> str:
            """A bare name still holds where the same tools come with no server, as in a request."""
            other = catalog.by_id[id]
            return other.name if catalog.linked(tool, other.name) is other else id

        entry = {
            "id": tool.id,
            "fingerprint": self._plan.fingerprint(tool),
            "examples": written.examples,
            "preceded_by": list(map(shortest, written.preceded_by)),
            "followed_by": list(map(shortest, written.followed_by)),
        }
        return f"{json.dumps(entry)}\n"
