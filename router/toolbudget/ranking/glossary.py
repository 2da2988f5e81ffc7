"""Gloss foreign text into English word by word, so that a small English encoder can read it."""

import re
import unicodedata
from functools import cache, lru_cache
from importlib.resources import files

from toolbudget.ranking.words import STOP_WORDS, split_words, stem, without_accents

_STEMMERS = {"es": "spanish", "pt": "portuguese", "fr": "french", "it": "italian", "de": "german", "ru": "russian"}
_LATIN = ("es", "pt", "fr", "it", "de")
_SCRIPTS = {"ja": "[\u3040-\u30ff]", "ko": "[\uac00-\ud7af]", "zh": "[\u3400-\u9fff]", "ru": "[\u0400-\u04ff]"}
_UNSPACED_RUN = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+")
_LETTERS = re.compile(r"[^\W\d_]+")
_ENCLITIC = re.compile("(?:[mts]e)?(?:l[aeio]s?|me|mi|nos)$")
_PUNCTUATION = str.maketrans({"。": ". ", "、": ", ", "，": ", ", "；": "; ", "？": "? ", "！": "! ", "¿": "", "¡": ""})
_ONLY_ENGLISH = STOP_WORDS - set("a i am an as do he id im in me on or so us was will also has her".split())
_LONGEST_ENTRY = 10
_DROPPED = "-"


def gloss(text: str) -> str:
    """English text, and text in a language that the glossary lacks, comes back as it is."""
    language = detect_language(text)
    if language is None:
        return text
    text = unicodedata.normalize("NFKC", text.translate(_PUNCTUATION))
    if language in _STEMMERS:
        return _LETTERS.sub(lambda word: _gloss_word(word[0], language), text.replace("'", " ").replace("’", " "))
    return _UNSPACED_RUN.sub(lambda run: f" {_gloss_run(run[0], language)} ", text)


def detect_language(text: str) -> str | None:
    if not text.isascii():
        for language, script in _SCRIPTS.items():
            if re.search(script, text):
                return language
    words = split_words(text[:400].replace("'", " "))
    english = sum(word in _ONLY_ENGLISH for word in words)
    if english > 0.12 * len(words) or not words:
        return None
    unknown = [word for word in words if _may_be_foreign(word)]
    needed = max(1 + text.isascii(), 0.3 * len(words), english + 1)
    if len(unknown) < needed:
        return None
    hits, language = max((sum(_look_up(word, code) is not None for word in unknown), code) for code in _LATIN)
    return language if hits >= needed else None


@lru_cache(maxsize=50_000)
def _may_be_foreign(word: str) -> bool:
    return len(word) > 1 and word.isalpha() and word not in STOP_WORDS and stem(word) not in _english_stems()


def _gloss_word(word: str, language: str) -> str:
    english = _look_up(word.lower(), language)
    if english is None and language == "de":
        english = _gloss_compound(word.lower())
    return word if english is None else english


def _gloss_compound(word: str) -> str | None:
    for cut in range(len(word) - 4, 3, -1) if len(word) < 40 else ():
        if (head := _look_up(word[:cut], "de")) and (tail := _look_up(word[cut:], "de")):
            return f"{head} {tail}"
    return None


@lru_cache(maxsize=50_000)
def _look_up(word: str, language: str) -> str | None:
    exact, stems = _lexicon(language)
    found = exact.get(without_accents(word))
    if found is None and len(word) > 3 and _may_be_foreign(word):
        forms = (word, _ENCLITIC.sub("", word)) if language in ("es", "it", "pt") else (word,)
        found = next((stems[key] for form in forms if (key := _stem_key(form, language)) in stems), None)
    return found


def _gloss_run(run: str, language: str) -> str:
    """Longest match first. What the glossary lacks is left out: the encoder has almost none of these characters."""
    lexicons = [_lexicon(code)[0] for code in (language, *(["zh"] if language == "ja" else []))]
    words, at = [], 0
    while at < len(run):
        pieces = (run[at:end] for end in range(min(len(run), at + _LONGEST_ENTRY), at, -1))
        matches = (
            (piece, lexicon[key])
            for piece in pieces
            for lexicon in lexicons
            if (key := without_accents(piece)) in lexicon
        )
        piece, english = next(matches, (run[at], ""))
        words.append(english)
        at += len(piece)
    return " ".join(filter(None, words))


def _stem_key(word: str, language: str) -> str:
    return without_accents(stem(word, _STEMMERS[language]))


@cache
def _columns() -> dict[str, tuple[str, ...]]:
    lines = files(__package__).joinpath("data/glossary.tsv").read_text("utf-8").splitlines()
    return {column[0]: column[1:] for column in zip(*(line.split("\t") for line in lines), strict=True)}


@cache
def _english_stems() -> frozenset[str]:
    return frozenset(stem(word) for cell in _columns()["en"] for word in split_words(cell))


@cache
def _lexicon(language: str) -> tuple[dict[str, str], dict[str, str]]:
    """English by exact word and by stem. The first row that has a word wins."""
    exact: dict[str, str] = {}
    stems: dict[str, str] = {}
    for english, cell in zip(_columns()["en"], _columns()[language], strict=True):
        for word in filter(None, map(str.strip, cell.lower().split(","))):
            if language not in _STEMMERS:
                word = word.replace(" ", "")
            elif english != _DROPPED and len(key := _stem_key(word, language)) > 2:
                stems.setdefault(key, english)
            exact.setdefault(without_accents(word), "" if english == _DROPPED else english)
    return exact, stems
