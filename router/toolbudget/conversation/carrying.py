"""Which tools a conversation carries. It is worked out again from the messages, a step at a time, on every request."""

from collections.abc import Collection, Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field

from toolbudget.conversation.steps import Step
from toolbudget.conversation.stock import Stock
from toolbudget.conversation.terms import Size, Terms
from toolbudget.selection.result import Picked

_CANDIDATES = 10
_IDLE_TURNS = 3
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

    def continued(self, tokens: int) -> "Carried":
        """The start of a request that refers to this one by id."""
        kept = Carried(**{name: copy(value) for name, value in vars(self).items()})
        kept.appended, kept.evicted, kept.stored = dict.fromkeys(self.appended), {}, self.stored + tokens
        return kept


class Carrier:
    def __init__(self, stock: Stock, terms: Terms, max_listed: int, system: int, start: Carried | None = None) -> None:
        self.stock, self.terms, self._max_listed = stock, terms, max_listed
        self.carried = start.continued(0) if start else Carried(dict.fromkeys(stock.pinned, stock.level))
        self._size = Size(system, self.carried.stored)
        self._total = stock.total(terms.counter)
        self._usual = self._total / max(1, len(stock.ids))
        self._may_evict = not terms.binds_thinking and not (start and terms.appends_found)

    def follow(self, steps: Sequence[Step], *, is_kept: bool = False) -> Carried:
        """`is_kept` says that the messages hold what was appended before, so that only the last turn needs a pick."""
        carried = self.carried
        if not carried.turn and not is_kept:
            carried.whole = self._whole_pays(Size())
        for step in steps:
            if carried.whole:
                break
            self._size = Size(self._size.system, carried.stored + step.tokens)
            before = dict(carried.listed)
            self._take(step, picks_ahead=not (is_kept and self.terms.appends_ahead) or step is steps[-1])
            if carried.whole or carried.listed != before:
                carried.changed_at = step.end
        return carried

    def tokens(self) -> int:
        """Of all that the model sees, the search tool included."""
        if self.carried.whole:
            return sum(map(self._tokens, self.stock.ids))
        ids = self.carried.listed.keys() | self.carried.appended.keys()
        return sum(map(self._tokens, ids)) + self.stock.finder_tokens(self.terms.counter)

    def affordable(self, found: Sequence[str]) -> list[str]:
        """The found tools that fit beside those that this turn has called. The best one always does."""
        carried, chosen = self.carried, list(found[:1])
        needed = {*self.stock.pinned, *(id for id in carried.called if carried.wanted.get(id) == carried.turn)}
        for id in found[1:]:
            tokens = sum(map(self._tokens, {*needed, *chosen, id})) + self.stock.finder_tokens(self.terms.counter)
            chosen += [id] * self.terms.fits(tokens)
        return chosen

    def _take(self, step: Step, picks_ahead: bool) -> None:
        carried, terms, stock = self.carried, self.terms, self.stock
        called, found, loaded = map(stock.ids_of, (step.called, step.found, step.loaded))
        if any(id not in carried for id in called):
            carried.surprised_at = step.end
        carried.called.update(called)
        carried.wanted |= dict.fromkeys(called, carried.turn)
        if terms.appends_found:
            carried.appended |= {id: None for id in loaded if id not in carried}
        else:
            found += loaded
        must = [id for id in (*called, *found) if id not in carried]
        picks: list[Picked] = []
        if step.query:
            carried.turn += 1
            if picks_ahead and not loaded:
                picks = self._worth_having(step, is_changing=bool(must))
        needed = [*found, *loaded, *(one.id for one in picks)]
        carried.wanted |= dict.fromkeys(needed, carried.turn)
        levels = dict.fromkeys(must, stock.level) | {one.id: one.trim for one in picks if one.id not in carried}
        is_broken = bool(levels) and not terms.appends_ahead
        if is_broken and not terms.appends_found and self._whole_pays(self._size):
            carried.whole = True
            return
        if not terms.appends_ahead:
            carried.listed |= levels
        elif step.is_open:
            carried.appended |= dict.fromkeys(levels, step.end)
        self._evict(step, {*called, *needed}, [one.id for one in picks], is_broken)

    def _worth_having(self, step: Step, is_changing: bool) -> list[Picked]:
        """The picks to carry: each new one must be likely enough to repay its tokens, and all of them a lost cache."""
        terms, carried = self.terms, self.carried
        picks = [one for one in self.stock.picks(step, terms, _CANDIDATES) if one.reason in ("ranked", "named")]
        miss = terms.miss(self._size, self._usual)
        gains = {
            one.id: (1 if one.reason == "named" else one.score) * miss - terms.load(one.tokens)
            for one in picks
            if one.id not in carried
        }
        new = {id for id, gain in gains.items() if gain > 0 or id == picks[0].id}
        is_free = terms.appends_ahead or is_changing or carried.turn == 1
        if not is_free and sum(gains[id] for id in new) < _PATIENCE * terms.rewrite(self._size):
            new = {one.id for one in picks if one.reason == "named"}
        return [one for at, one in enumerate(picks) if one.id in new or (one.id in carried and at < _IDLE_TURNS)]

    def _evict(self, step: Step, needed: Collection[str], picks: list[str], is_broken: bool) -> None:
        carried, terms = self.carried, self.terms
        spare = [id for id in (*carried.listed, *carried.appended) if id not in needed and id not in self.stock.pinned]
        spare.sort(key=lambda id: carried.wanted.get(id, 0) + (id in carried.called) * _IDLE_TURNS)
        if self._may_evict and (step.query or is_broken):
            idle = [id for id in spare if self._is_idle(id)]
            if is_broken:
                self._drop(
                    (id for id in idle if not terms.pays_to_keep(self._tokens(id), self._size, self._usual)), step
                )
            elif terms.pays_to_evict(sum(map(self._tokens, idle)), self._size):
                self._drop(idle, step)
        if self._may_evict and not terms.fits(self.tokens()):
            for id in spare:
                if not terms.fits(round(self.tokens() / (1 if is_broken else _REFILL))):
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
        if terms.binds_thinking and not terms.appends_ahead:
            return terms.fits(self._total)  # any change of the list would cost the model its thinking
        return terms.whole_pays(self._total, count, size)

    def _tokens(self, id: str) -> int:
        return self.stock.tokens(id, self.terms.counter, self.carried.listed.get(id))


_PATIENCE = 0.5
