import base64
import gzip
import hashlib

import pytest

from toolbudget.errors import ToolbudgetError
from toolbudget.tokens import vocabulary
from toolbudget.tokens.text import count_text
from toolbudget.tokens.vocabulary import PATTERNS, encoding, ranks


def test_the_vocabularies_give_openais_tokens():
    assert encoding("o200k_base").encode_ordinary("hello world") == [24912, 2375]
    assert encoding("cl100k_base").encode_ordinary("hello world") == [15339, 1917]


@pytest.mark.parametrize("name", PATTERNS)
def test_the_tokens_and_the_pattern_are_tiktokens_own(name, monkeypatch):
    from tiktoken_ext import openai_public

    hashes = []
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda url, expected_hash: hashes.append(expected_hash))
    assert getattr(openai_public, name)()["pat_str"] == PATTERNS[name]
    published = b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in ranks(name).items())
    assert [hashlib.sha256(published).hexdigest()] == hashes


def test_special_markers_and_lone_surrogates_are_ordinary_text():
    assert count_text("<|endoftext|>") == 7
    assert count_text("a\ud800b") == 3


def test_long_text_counts_the_same_in_pieces():
    long = "It's 2024, naïve  reader!\n\n    x_1 = [1, 2] // done. " * 6000
    assert count_text(long) == len(encoding("o200k_base").encode_ordinary(long))


def test_a_run_of_spaces_that_overflows_tiktoken_is_counted():
    assert 5_000 < count_text(" " * 1_100_000) < 20_000


def test_a_damaged_vocabulary_is_refused(tmp_path, monkeypatch):
    (tmp_path / "o200k_base.tokens.gz").write_bytes(gzip.compress(b"token" * 100)[:-8] + bytes(8))
    monkeypatch.setattr(vocabulary, "DATA", tmp_path)
    with pytest.raises(ToolbudgetError, match="damaged"):
        vocabulary.unzipped("o200k_base.tokens.gz")
