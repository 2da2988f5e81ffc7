"""Describe each tool that may be called next by the run so far."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from math import log1p

import numpy as np
from numpy.typing import NDArray

from toolbudget.ranking.candidates import RequestScores, candidate_rows
from toolbudget.ranking.index import Index
from toolbudget.ranking.links import AFTER, BEFORE
from toolbudget.ranking.network import Features
from toolbudget.ranking.profile import Keys, Profiles, found_in, key_mask, start_key, word_key
from toolbudget.ranking.run import Result, Run
from toolbudget.ranking.weights import Floats
from toolbudget.ranking.words import terms

_EPSILON = 1e-4
_WORDS_CHARS = 800
# An id in a user's words, with the word before it: "order #W123", "WO-31877".
_GIVEN_ID = re.compile(r"(?:\b([^\W\d]{1,20}) )?(?<![\w#-])#?([A-Za-z]{0,12})[-_]?[A-Za-z]?\d{3,}")
_EMAIL = re.compile(r"\w@\w")
_PROPER_NOUN = re.compile(r"[\w,:] [A-Z][a-z]")


@dataclass(frozen=True)
class CalledRows:
    """The index rows of the tools called before the request and since, oldest first."""

    before: Sequence[int] = ()
    since: Sequence[int] = ()

    @property
    def all(self) -> list[int]:
        return [*self.before, *self.since]


class StepCandidates:
    """The next call's candidates, which include `always`. `narrated` is each tool's cosine to the agent's words."""

    def __init__(
        self,
        index: Index,
        run: Run,
        calls: CalledRows,
        wanted: RequestScores,
        earlier: Sequence[RequestScores],
        narrated: Floats | None,
        always: Sequence[int] = (),
    ) -> None:
        self.index, self._run, self.calls, self.wanted, self._earlier = index, run, calls, wanted, earlier
        self._result = run.results[0] if run.results else Result()
        self._reply_terms, self._narration_terms = (_terms(text) for text in (run.reply, run.narration))
        queries = [self._result.terms, self._result.value_terms, self._reply_terms, self._narration_terms]
        self._keywords = index.texts.scores(queries)
        self._example_keywords = index.examples.scores(queries[1:3])
        self._narrated = narrated
        self.rows = candidate_rows(
            index,
            wanted,
            earlier,
            called=calls.all,
            keywords=(*self._keywords[1:], self._example_keywords[0]),
            narrated=narrated,
            names=self._result.names,
            always=always,
        )
        self._tools: Profiles = index.profiles[self.rows]
        self._vectors = index.vectors[self.rows]
        self._column_of = np.full(len(index.server_of), -1, np.int32)
        self._column_of[self.rows] = np.arange(len(self.rows))
        self.is_called, self._is_called_since = self._mask_of(calls.all), self._mask_of(calls.since)
        self._is_last = self._mask_of(calls.all[-1:])
        self._want = self._aligned(wanted, wanted.scores)
        self._want_earlier = np.zeros((3, len(self.rows)), np.float32)
        for at, one in enumerate(earlier):
            self._want_earlier[at] = self._aligned(one, one.scores)
        self._links = index.links.among(self.rows)
        self._still_wanted = self._want * (1 - self._is_called_since)

    def features(self) -> Features:
        missing, ids = self._missing_ids()
        return {
            **self._request_features(),
            **self._clause_features(),
            **self._call_features(),
            **self._earlier_turn_features(),
            **self._word_features(),
            **self._address_features(),
            **ids,
            **self._link_features(missing),
            **self._tools.traits,
            **self._step_features(),
        }

    def needed_first_for(self, row: int) -> int | None:
        """The likely tool that most needs `row` to be called first, if any."""
        weights = self._still_wanted * (1 - self.is_called) * self._links[BEFORE][:, self._column_of[row]]
        return int(self.rows[weights.argmax()]) if self._column_of[row] >= 0 and weights.max() > 0.03 else None

    def follows(self, row: int) -> int | None:
        """The last call, if `row` usually comes after it."""
        last, at = self._column_of[self.calls.all[-1:]], self._column_of[row]
        is_linked = at >= 0 and (self._links[AFTER][last, at] + self._links[BEFORE][at, last]).sum() > 0.2
        return self.calls.all[-1] if is_linked else None

    def _mask_of(self, rows: Sequence[int]) -> Floats:
        marks = np.zeros(len(self.rows) + 1, np.float32)  # the last takes rows that are not listed
        if rows:
            marks[self._column_of[list(rows)]] = 1
        return marks[:-1]

    def _aligned(self, wanted: RequestScores, values: Floats) -> Floats:
        """From the columns of a request's shortlist to those of this step, with zero for a tool that it lacks."""
        spread = np.zeros((*values.shape[:-1], len(self.rows) + 1), np.float32)
        spread[..., self._column_of[wanted.listed.rows]] = values
        return spread[..., :-1]

    def _request_features(self) -> Features:
        listed, earlier = self.wanted.listed, self._want_earlier
        whole, best, context = self._aligned(self.wanted, listed.cosines)
        uncalled = self._want * (1 - self.is_called)
        in_any_turn = (earlier.sum(0) + self._want) * (1 - self.is_called)
        reads = self._tools.traits["reads"] > 0.5
        same_kind = reads == reads[:, None]
        return {
            "wanted": self._want,
            "wanted_log": np.log(self._want + _EPSILON),
            "wanted_of_uncalled": np.sqrt(uncalled / (uncalled.max() + _EPSILON)),
            "wanted_rank": np.log1p((uncalled > self._want[:, None]).sum(1)),
            "wanted_rank_in_its_kind": np.log1p(((in_any_turn > in_any_turn[:, None]) & same_kind).sum(1)),
            "wanted_share_of_its_kind": np.sqrt(in_any_turn / (same_kind @ in_any_turn + _EPSILON)),
            "wanted_writes": np.log1p(uncalled @ ~reads),
            "wanted_reads": np.log1p(uncalled @ reads),
            "cosine_to_request": whole,
            "cosine_to_best_clause": best,
            "cosine_to_context": context,
            "wanted_last_turn": np.sqrt(earlier[0]),
            "wanted_earlier": np.sqrt(earlier[1:].max(0)),
            "wanted_in_any_turn_log": np.log(earlier.sum(0) + self._want + _EPSILON),
        }

    def _clause_features(self) -> Features:
        """A request that spells out its steps is worked through in order, so the first one still open counts most."""
        chances = self._aligned(self.wanted, self.wanted.listed.chances)
        starts, ends = np.array(self.wanted.request.views, np.float32).T
        served = chances @ self._is_called_since
        still_open = chances * (1 - served[:, None])
        last_chances = chances @ self._is_last / (ends - starts) if self.calls.since else np.zeros(len(chances))
        reached = (last_chances @ (starts + ends) / 2) / (last_chances.sum() + _EPSILON)
        ahead = (starts + ends) / 2 - reached
        weights = np.where(ahead > 0, np.exp(-np.abs(ahead) / 2.5), 0.05) / np.sqrt(ends - starts)
        best_view = (chances / (ends - starts)[:, None]).argmax(0)
        return {
            "best_open_clause": np.sqrt(still_open.max(0)),
            "next_clause": np.sqrt(weights @ still_open / (weights.max() + _EPSILON)),
            "clauses_ahead": np.tanh(ahead[best_view] / 4),
            "clause_is_served": served[best_view],
            "last_call_was_asked_for": np.sqrt(last_chances.max()),
        }

    def _call_features(self) -> Features:
        tools, servers, vectors = self._tools, self.index.server_of[self.rows], self._vectors
        features: dict[str, object] = {
            "is_last_call": self._is_last,
            "called_this_turn": self._is_called_since,
            "called": self.is_called,
            "cosine_to_a_call": np.matvec(vectors[self._is_called_since > 0], vectors).max(1, initial=0),
            "server_of_a_call": (servers[:, None] == self.index.server_of[self.calls.all]).any(1),
            "server_wanted": np.sqrt((servers[:, None] == servers) @ self._want),
        }
        for label, at, exists in (
            ("last", self._is_last.argmax(), bool(self.calls.all)),
            ("likeliest", self._still_wanted.argmax(), True),
        ):
            features |= {
                f"cosine_to_{label}": exists and np.vecdot(vectors, vectors[at]),
                f"server_of_{label}": exists and servers == servers[at],
                f"nouns_of_{label}": exists and found_in(tools.nouns, tools.nouns[:, at, None]).sum(0),
                f"ids_of_{label}": exists and found_in(tools.id_starts, tools.id_starts[:, at, None]).sum(0),
                **{
                    f"{label}_{name}": exists and tools.traits[name][at]
                    for name in ("reads", "searches", "required_ids")
                },
            }
        return features

    def _earlier_turn_features(self) -> Features:
        """Whether the request goes on with the last task or opens a new one, in which the old calls would mislead."""
        earlier, before = self._earlier, self.calls.before
        mean_wanted = self._want @ self._vectors / (self._want.sum() + _EPSILON)
        return {
            "cosine_to_last_request": earlier[0].listed.vector @ self.wanted.listed.vector if earlier else 0,
            "also_wanted_earlier": np.sqrt(self._want @ self._want_earlier.max(0)),
            "wanted_near_earlier_calls": (self._vectors @ mean_wanted * self._mask_of(before)).max(),
            "earlier_calls": log1p(len(before)),
            "is_last_call_of_earlier_turn": self._is_last * (not self.calls.since),
            "reply_ends_asking": self._run.reply.rstrip().endswith("?"),
        }

    def _address_features(self) -> Features:
        """A URL or a path calls for a tool that takes one, though the words around it may be about something else."""
        features: dict[str, object] = {}
        for kind, is_taken in _TAKES_ADDRESS.items():
            takes = is_taken[self._tools.required_nouns].any(0)
            typed = takes * (kind in self._run.typed_addresses)
            features |= {
                f"takes_{kind}": takes,
                f"takes_typed_{kind}": typed,
                f"writes_to_typed_{kind}": typed * (1 - self._tools.traits["reads"]),
                f"takes_{kind}_in_result": takes * (bool(self.calls.since) and kind in self._result.addresses),
            }
        return features

    def _word_features(self) -> Features:
        keywords = np.concatenate([self._keywords[:, self.rows], self._example_keywords[:, self.rows]])
        sources = ("result", "result_values", "reply", "narration", "result_in_examples", "reply_in_examples")
        relative = keywords / ((keywords * (1 - self.is_called)).max(1, keepdims=True) + 0.3)
        in_names = self.index.names.scores([self._result.terms, self._reply_terms, self._narration_terms])
        narrated = np.zeros(len(self.rows), np.float32) if self._narrated is None else self._narrated[self.rows]
        uncalled = narrated * (1 - self.is_called)
        return {
            "cosine_to_narration": narrated,
            "cosine_to_narration_below_best": narrated - uncalled.max(),
            "narration_rank": np.log1p((uncalled > narrated[:, None]).sum(1)),
            **{f"{source}_keywords": row for source, row in zip(sources, np.log1p(keywords), strict=True)},
            **{f"{source}_keywords_of_best": row for source, row in zip(sources, relative, strict=True)},
            **dict(zip(("result_in_name", "reply_in_name", "narration_in_name"), in_names[:, self.rows], strict=True)),
            "named_in_result": key_mask(self._result.names)[self._tools.name[0]],
            "named_by_likely_tool": self._still_wanted
            @ (self._tools.mentions[..., None] == self._tools.name[0]).any(0),
        }

    def _missing_ids(self) -> tuple[Floats, Features]:
        """Whether the ids that a tool requires have turned up yet, in results or in the user's words."""
        tools, results, run = self._tools, self._run.results, self._run
        texts = [text[:_WORDS_CHARS] for text in (run.query, *run.earlier_requests)]
        given = [[word.lower() for words in _GIVEN_ID.findall(text) for word in words] for text in texts]
        starts = [start_key(word) for words in given for word in words if word]
        is_required = np.arange(len(tools.id_names))[:, None] < tools.traits["required_ids"]
        keys = key_mask([key for result in results for key in result.keys])
        seen = keys[tools.id_names]
        noun_seen = key_mask([start for result in results for start in result.key_starts])[tools.id_starts]
        typed = key_mask(starts)[tools.id_starts]
        initial_typed = key_mask([start >> 11 for start in starts])[tools.id_starts >> 11]
        missing = (is_required & ~(seen | typed)).sum(0, np.float32)
        # A result may be a bare id, so the calls themselves also show which ids are in hand.
        called, last = self.calls.all, self.calls.all[-1:]
        passed = key_mask(self._keys_of(tools.required_names, called))[tools.id_names] & is_required
        fetched, just_fetched = (
            key_mask(self._keys_of(tools.noun_starts, rows))[tools.id_starts] & is_required for rows in (called, last)
        )
        lacks_an_id = (is_required & ~(seen | typed | noun_seen | passed | fetched)).any(0)
        return missing, {
            "ids_missing": missing,
            "ids_with_no_sign": (is_required & ~(seen | typed | noun_seen | initial_typed)).sum(0),
            "ids_passed_before": passed.sum(0),
            "ids_named_by_a_call": fetched.sum(0),
            "ids_named_by_last_call": just_fetched.sum(0),
            "ids_in_hand_and_unused": (is_required & (seen | typed | noun_seen) & ~passed).sum(0),
            "lacks_an_id": lacks_an_id,
            "reads_with_all_its_ids": tools.traits["reads"] * (is_required[0] & ~lacks_an_id),
            "reads_what_its_id_names": tools.traits["reads"] * found_in(tools.id_starts[:1], tools.noun_starts)[0],
            "ids_typed": typed.sum(0),
            "id_initials_typed": initial_typed.sum(0),
            "ids_in_last_result": key_mask(self._result.keys)[tools.id_names].sum(0),
            "id_nouns_in_last_result": key_mask(self._result.key_starts)[tools.id_starts].sum(0),
            "required_in_results": keys[tools.required_names].sum(0),
            "noun_in_results": key_mask([start for one in results for start in one.key_starts])[tools.noun_starts[0]],
            "gives_missing_id": (self._still_wanted * missing > 0.05)
            @ self._provides_missing_id(is_required & ~(seen | typed)),
            "takes_typed_email": bool(_EMAIL.search(texts[0])) * (tools.required_nouns == _EMAIL_KEY).any(0),
            "request_has_id": bool(given[0]),
            "earlier_request_has_id": any(given[1:]),
            "request_has_email": bool(_EMAIL.search(texts[0])),
            "request_has_proper_noun": bool(_PROPER_NOUN.search(texts[0])),
        }

    def _keys_of(self, field: Keys, rows: Sequence[int]) -> Keys | tuple[()]:
        """What a field of the candidates' profiles holds for those of `rows` that are listed."""
        return field[:, self._mask_of(rows) > 0].ravel() if rows else ()

    def _provides_missing_id(self, is_missing: NDArray[np.bool_]) -> Floats:
        """For each pair of tools, whether the second is named after an id that the first lacks."""
        lacking = np.where(is_missing, self._tools.id_starts, 0)[:2, :, None]
        return np.asarray(found_in(lacking, self._tools.noun_starts[:2, None]).any(0), np.float32)

    def _link_features(self, missing: Floats) -> Features:
        before, after = self._links
        uncalled = 1 - self.is_called
        earlier = self._want_earlier.max(0) * uncalled
        share = self._still_wanted / (self._still_wanted.sum() + _EPSILON)
        first_for = np.array([self._still_wanted, share, share * np.minimum(missing, 1), earlier]) @ before
        two_hops = (first_for[1::2] * uncalled) @ before
        return {
            "needed_first": np.sqrt(first_for[0]),
            "needed_first_by_share": np.sqrt(first_for[1]),
            "needed_first_for_missing_id": np.sqrt(first_for[2]),
            "needed_first_for_earlier_turn": np.sqrt(first_for[3]),
            "needed_first_for_likeliest": before[self._still_wanted.argmax()],
            "needed_two_before": np.sqrt(two_hops[0]),
            "needed_two_before_for_earlier_turn": np.sqrt(two_hops[1]),
            "needed_first_by_many": np.log1p(before.sum(0)),
            "needed_first_for_last": self._is_last @ before,
            "leads_to_wanted": np.sqrt(after @ share),
            "leads_to_earlier_wanted": np.sqrt(after @ earlier),
            "follows_wanted": np.sqrt(share @ after),
            "follows_last": self._is_last @ after,
            "follows_a_call": np.log1p(self.is_called @ after),
            "needs_last": before @ self._is_last,
            "needs_a_call": before @ self.is_called,
            "needs_uncalled": before @ uncalled,
            "needs_wanted": np.sqrt(before @ share),
            "links_are_written": self.index.links.is_written[self.rows],
            "last_links_are_written": self._is_last @ self.index.links.is_written[self.rows],
            "has_examples": self.index.examples.lengths[self.rows] > 0,
        }

    def _step_features(self) -> Features:
        request, since = self.wanted.request, self.calls.since
        return {
            **self.wanted.listed.turn,
            "top_wanted": self._want.max(),
            "top_open": self._still_wanted.max(),
            "calls_this_turn": log1p(len(since)),
            "is_mid_turn": bool(since),
            "has_calls": bool(self.calls.all),
            "calls": log1p(len(self.calls.all)),
            "has_written": self.is_called @ (self._tools.traits["reads"] < 0.5) > 0,
            "earlier_turns": len(self._earlier),
            "result_is_error": self._result.is_error,
            "result_is_empty": self._result.is_empty,
            "reply_asks": "?" in self._run.reply,
            "agrees_to_offer": request.offer == request.intent,
            "repeats_a_look_up": self._is_last * self._tools.traits["reads"] * (request.offer.change < 0),
            "has_narration": bool(self._narration_terms),
            "destroys_as_asked": self._tools.traits["destroys"] * request.intent.destroy,
            "destroys_as_offered": self._tools.traits["destroys"] * request.offer.destroy,
            "destroys_as_asked_earlier": self._tools.traits["destroys"]
            * max((one.request.intent.destroy for one in self._earlier), default=0),
            "reads_though_change_asked": self._tools.traits["reads"] * request.intent.change,
            "reads_though_change_offered": self._tools.traits["reads"] * request.offer.change,
        }


_EMAIL_KEY = word_key("email")


def _terms(text: str) -> list[int]:
    return list(dict.fromkeys(terms(text[-_WORDS_CHARS:])))


_TAKES_ADDRESS = {
    kind: key_mask([word_key(word) for word in words.split()])
    for kind, words in (("url", "url uri link"), ("path", "path file filename filepath directory dir folder"))
}
