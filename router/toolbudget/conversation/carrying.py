"""Which tools a conversation carries. It follows from the messages alone, a step at a time."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field

from toolbudget.conversation.steps import Step
from toolbudget.conversation.stock import Stock
from toolbudget.conversation.terms import Size, Terms
from toolbudget.formats.providers import get_format
from toolbudget.selection.offer import UNTRIMMED
from toolbudget.selection.result import Picked

_IDLE_TURNS = 2
_REFILL = 0.6  # evicting loses the cache, so it makes room for more than one turn


@dataclass
class Carried:
    listed: dict[str, str] = field(default_factory=dict)
    """The trim level of each tool in the request's `tools`, in their order."""
    appended: dict[str, int | None] = field(default_factory=dict)
    """Tools that are added in the messages: the index to insert each at, or None if it is there already."""
    evicted: dict[str, int] = field(default_factory=dict)
    """A message before this index no longer adds the tool."""
    wanted: dict[str, int] = field(default_factory=dict)
    """The last turn in which each tool was picked, found or called."""
    called: set[str] = field(default_factory=set)
    turn: int = 0
    whole: bool = False
    changed_at: int = 0
    """The messages before this index were answered with another list of tools."""
    surprised_at: int = 0
    """The end of the last step that called a tool that was not carried: some of the history must be missing."""
    stored: int = 0
    """Tokens of history that the provider holds, and that the request does not show."""

    def __contains__(self, id: str) -> bool:
        return self.whole or id in self.listed or id in self.appended

    def note_calls(self, ids: Sequence[str]) -> None:
        self.called.update(ids)
        self.wanted |= dict.fromkeys(ids, self.turn)

    def copy(self) -> "Carried":
        return Carried(**{name: copy(value) for name, value in vars(self).items()})

    def continued(self, tokens: int) -> "Carried":
        """The start of a request that refers to this one by id."""
        kept = self.copy()
        kept.appended, kept.evicted, kept.stored = dict.fromkeys(self.appended), {}, self.stored + tokens
        return kept


@dataclass(frozen=True)
class Frame:
    """What a request has besides its messages."""

    format: str | None = None
    """None where a framework writes the request."""
    forced: Sequence[str] = ()
    """The ids of the tools that `tool_choice` names."""
    others: int = 0
    """How many tools it has that are not ours to route."""
    other_tokens: int = 0
    system: int = 0
    start: Carried | None = None
    """What was carried by the stored response that it continues."""
    kept: int = 0
    """The messages before this index hold what was appended to them, and need no picks."""


class Carrier:
    def __init__(self, stock: Stock, terms: Terms, frame: Frame) -> None:
        self.stock, self.terms, self._frame, start = stock, terms, frame, frame.start
        limit = get_format(frame.format or "openai").max_tools
        self._max_listed = limit - frame.others - len(frame.forced) - 1 if limit else len(stock.ids)
        self.carried = start.continued(0) if start else Carried(dict.fromkeys(stock.pinned, stock.level))
        self._size = Size(frame.system, self.carried.stored)
        self._total = stock.total(terms.counter, UNTRIMMED)
        self._usual = self._total / max(1, len(stock.ids))
        self._may_evict = not terms.binds_thinking and not (start and terms.appends_found)

    def follow(self, read_steps: Callable[[], Sequence[Step]]) -> Carried:
        """The messages are not read at all where every tool is sent from the start."""
        if self.terms.binds_thinking and not self._frame.format:
            self.carried.whole = True  # a framework sends the thinking back as it is, so the list may never change
        elif not self.carried.turn and not self._frame.kept:
            self.carried.whole = self._whole_pays(Size())
        if self.carried.whole:
            return self.carried
        steps = read_steps()
        # The last step may yet grow. What came of those before it spares the next request from taking them again.
        keys = [] if self._frame.start else self._keys(steps[:-1])
        taken = self._resume(keys)
        self._take_all(steps[taken:-1])
        if taken < len(keys):
            with self.stock.lock:
                self.stock.checkpoints[keys[-1]] = self.carried.copy()
        self._take_all(steps[-1:])
        return self.carried

    def tokens(self, ids: Iterable[str] | None = None) -> int:
        """Of all that the model sees, or would see with these of our tools."""
        carried = self.carried
        if carried.whole:
            return self.stock.total(self.terms.counter, self.stock.level) + self._frame.other_tokens
        ids = {*carried.listed, *carried.appended} if ids is None else ids
        return sum(map(self._tokens, ids)) + self.stock.finder_tokens(self.terms.counter) + self._frame.other_tokens

    def affordable(self, found: Sequence[str]) -> list[str]:
        """The found tools that fit beside those that this turn has called. The best one always does."""
        carried, chosen = self.carried, list(found[:1])
        needed = {*self.stock.pinned, *(id for id in carried.called if carried.wanted.get(id) == carried.turn)}
        for id in found[1:]:
            chosen += [id] * self.terms.fits(self.tokens({*needed, *chosen, id}))
        return chosen

    def _keys(self, steps: Sequence[Step]) -> list[tuple[bytes, int]]:
        """For each step, all that decides what is carried after it."""
        frame, keys = self._frame, []
        trace = hash((self.terms, frame.format, self._max_listed, frame.other_tokens, frame.system))
        for step in steps:
            tools = tuple(step.called), tuple(step.found), tuple(step.loaded)
            trace = hash((trace, tools, step.end, step.tokens, step.is_open, self._is_settled(step)))
            keys.append((step.digest, trace))
        return keys

    def _resume(self, keys: Sequence[tuple[bytes, int]]) -> int:
        """Go on from the latest step that an earlier request took, and say how many that covers."""
        with self.stock.lock:
            for at in reversed(range(len(keys))):
                if (known := self.stock.checkpoints.get(keys[at])) is not None:
                    self.carried = known.copy()
                    return at + 1
        return 0

    def _is_settled(self, step: Step) -> bool:
        return self.terms.appends_ahead and step.end <= self._frame.kept

    def _take_all(self, steps: Sequence[Step]) -> None:
        carried = self.carried
        for step in steps:
            if carried.whole:
                break
            self._size = Size(self._size.system, carried.stored + step.tokens)
            before = dict(carried.listed)
            self._take(step)
            if carried.whole or carried.listed != before:
                carried.changed_at = step.end

    def _take(self, step: Step) -> None:
        carried, terms, stock, is_settled = self.carried, self.terms, self.stock, self._is_settled(step)
        called, found, loaded = map(stock.ids_of, (step.called, step.found, step.loaded))
        if any(id not in carried for id in called):
            carried.surprised_at = step.end
        carried.note_calls(called)
        if terms.appends_found:
            carried.appended |= {id: None for id in loaded if id not in carried}
        else:
            found += loaded
        must = [id for id in (*called, *found) if id not in carried]
        picks: list[Picked] = []
        if step.asked:
            carried.turn += 1
            if not is_settled and not loaded:
                picks = self._worth_having(step, is_changing=bool(must))
        needed = [*found, *loaded, *(one.id for one in picks)]
        carried.wanted |= dict.fromkeys(needed, carried.turn)
        levels = dict.fromkeys(must, stock.level) | {one.id: one.trim for one in picks if one.id not in carried}
        is_broken = bool(levels) and not terms.appends_ahead
        if is_broken and not (terms.appends_found or self._frame.start) and self._whole_pays(self._size):
            carried.whole = True
            return
        if not terms.appends_ahead:
            carried.listed |= levels
        elif step.is_open and not is_settled:
            carried.appended |= dict.fromkeys(levels, step.end)
        self._evict(step, {*called, *needed}, [one.id for one in picks], is_broken)

    def _worth_having(self, step: Step, is_changing: bool) -> list[Picked]:
        """The picks to carry: each new one must be likely enough to repay its tokens, and all of them a lost cache."""
        terms, carried = self.terms, self.carried
        picks = self.stock.picks(step, terms)
        miss = terms.miss(self._size, self._usual)
        gains = {
            one.id: (1 if one.reason == "named" else one.score) * miss - terms.load(one.tokens)
            for one in picks
            if one.id not in carried
        }
        # An appended tool is paid for until the conversation ends, so only the best one goes in unquestioned.
        first = {one.id for one in picks[: 1 if terms.appends_ahead else self.stock.min_tools]}
        new = {id for id, gain in gains.items() if gain > 0 or id in first}
        is_free = terms.appends_ahead or is_changing or carried.turn == 1
        if not is_free and not terms.pays_to_change(sum(gains[id] for id in new), self._size):
            new = {one.id for one in picks if one.reason == "named"}
        return [one for one in picks if one.id in new or (one.id in carried and one.id in first)]

    def _evict(self, step: Step, needed: Collection[str], picks: list[str], is_broken: bool) -> None:
        carried, terms = self.carried, self.terms
        spare = [id for id in (*carried.listed, *carried.appended) if id not in needed and id not in self.stock.pinned]
        spare.sort(key=lambda id: carried.wanted.get(id, 0) + (id in carried.called) * _IDLE_TURNS)
        if self._may_evict and (step.asked or is_broken):
            idle = [id for id in spare if self._is_idle(id)]
            if is_broken:
                self._drop(
                    (id for id in idle if not terms.pays_to_keep(self._tokens(id), self._size, self._usual)), step
                )
            elif terms.pays_to_evict(sum(map(self._tokens, idle)), self._size):
                self._drop(idle, step)
        if self._may_evict and not terms.fits(self.tokens()):
            tokens = self.tokens()
            for id in [id for id in spare if id in carried]:
                if terms.fits(round(tokens / (1 if is_broken else _REFILL))):
                    break
                tokens -= self._tokens(id)
                self._drop([id], step)
            for id in reversed(picks[1:]):
                if not terms.fits(self.tokens()):
                    self._drop([id], step)
        self._drop([id for id in spare if id in carried.listed][: max(0, len(carried.listed) - self._max_listed)], step)

    def _is_idle(self, id: str) -> bool:
        carried = self.carried
        return carried.turn - carried.wanted.get(id, 0) >= (_IDLE_TURNS if id in carried.called else 1)

    def _drop(self, ids: Iterable[str], step: Step) -> None:
        for id in list(ids):
            self.carried.listed.pop(id, None)
            self.carried.appended.pop(id, None)
            self.carried.evicted[id] = step.end

    def _whole_pays(self, size: Size) -> bool:
        terms, count = self.terms, len(self.stock.ids)
        if not count or count > self._max_listed + 1:
            return not count
        if not terms.fits(self._total + self._frame.other_tokens):
            return False
        # Where the model's thinking is bound to a list, any change would cost it that thinking.
        return (terms.binds_thinking and not terms.appends_ahead) or terms.whole_pays(self._total, count, size)

    def _tokens(self, id: str) -> int:
        return self.stock.tokens(id, self.terms.counter, self.carried.listed.get(id))
