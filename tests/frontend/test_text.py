"""Strings and bytes that are known only at run time."""

import itertools
import sys

import numpy as np
import pytest
from agreement import agree

import sdfgjit
from sdfgjit.frontend.text.characters import _class_table
from sdfgjit.ir.bodies import walk
from sdfgjit.ir.nodes import Callback

DNA = "GATTACA" * 12 + "ATG"
MIXED = "Añ1 \u0663\u00b2\U0001f600z\ud800\0" * 8
CODONS = {
    "".join(codon): "ACDEFGHIKLMNPQRSTVWY*"[k % 21] for k, codon in enumerate(itertools.product("ACGT", repeat=3))
}
NAMES = {"A": "adenine", "C": "cytosine", "G": "", "T": "thymine"}
SCORES = {"A": {"A": 2, "T": -1}, "T": {"A": -1, "T": 3}}


def given(*arguments):
    return lambda rng: arguments


def callbacks_of(compiled):
    """The callbacks in all that has been compiled."""
    sdfgs = [each.trace.sdfg for each in compiled._table.specializations()]
    bodies = [part.body for sdfg in sdfgs for part in (sdfg, *sdfg.functions.values())]
    return [node for body in bodies for node in walk(body) if isinstance(node, Callback)]


def natively(function, *calls):
    compiled = agree(function, *(given(*arguments) for arguments in calls))
    assert not [each.name for each in callbacks_of(compiled)]
    return compiled


def edit_distance(first, second):
    if len(first) < len(second):
        first, second = second, first
    row = np.arange(len(second) + 1)
    for i, x in enumerate(first, 1):
        corner, row[0] = row[0], i
        for j in range(1, len(second) + 1):
            corner, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, corner + (x != second[j - 1]))
    return row[-1]


def test_a_new_text_is_not_compiled_for():
    compiled = natively(edit_distance, (DNA, DNA[3:][::-1]), (DNA * 2, "T" * 70), (DNA * 300, DNA))
    assert len(compiled.stats.compilations) == 1
    natively(edit_distance, (MIXED, DNA), (b"kitten", b"sitting"))


def test_words_that_keep_changing_become_data():
    def vowels(word):
        count = 0
        for letter in word:
            count += letter in "aeiou"
        return count + len(word)

    compiled, words = sdfgjit.jit(strict=True)(vowels), ["oak", "elm", "pine", "birch", "yew", "sequoia"]
    for word in words * 30:
        assert compiled(word) == vowels(word)
    assert len(compiled.stats.compilations) == 3 and not callbacks_of(compiled)
    assert compiled("añejo") == 8 and compiled(DNA.lower()) == vowels(DNA.lower()) and compiled(("a", "b")) == 3


def test_options_stay_constants():
    def scaled(x, mode):
        return x * 2 if mode == "double" else x + 1 if mode in ("raise", "lift") else x

    compiled, modes = sdfgjit.jit(strict=True)(scaled), ["double", "raise", "lift", "none", *"abcdefgh"]
    for count, mode in enumerate(modes, 1):
        assert compiled(3, mode) == scaled(3, mode)
        assert len(compiled.stats.compilations) == min(count, 9)
    assert not callbacks_of(compiled)


def test_indexing():
    def picked(text, k):
        return text[k], text[-1], ord(text[k : k + 1 or None]), len(text), bool(text[k:0])

    natively(picked, (DNA, 3), (DNA, -87), (DNA, -88), (DNA, 87), (MIXED, 6), (MIXED, 8), (b"\xff\0", 0), (b"", 0))


def test_slices():
    def pieces(text, start, stop, step):
        piece = text[start:stop:step]
        return piece, piece[::-1], piece[1:][:2], len(piece), text[start:], text[2:200], text[500:600][::-1]

    bounds = (0, 9, 2), (-5, 200, 1), (200, -200, -3), (5, 2, 1), (3, 3, -1), (1, 2, 0), (-200, -200, -1)
    natively(pieces, *((DNA, *each) for each in bounds))


def test_the_text_itself_is_handed_on():
    assert sdfgjit.jit(strict=True)(lambda text, n: text if n > len(text) else text[:])(DNA, 3) is DNA


def test_comparisons():
    def compared(left, right):
        x, y = left[0], right[0]
        texts = left == right, left != right, left < right, left >= right, left[:3] == "GAT", left[:0] == ""
        return texts, x == y, x < y, "a" <= x <= "z", x == "GA", x < "GA", x == left[:1], x == 7, left != None  # noqa: E711

    natively(compared, (DNA, DNA), (DNA, DNA + "A"), (DNA + "T", DNA + "A"), (MIXED, DNA))


def test_searching():
    def found(text, part, start):
        fixed = "AT" in text, text.count("A"), text.count("TT"), text.count(""), text.rfind("AC"), text[1] in text[2:]
        affixes = text.startswith(part), text.endswith(("x", "ATG")), text.startswith("")
        return (
            fixed,
            affixes,
            part[:start] in text,
            text.find(part[:start], start),
            text.count(part[:4]),
            text.find("", start),
        )

    natively(found, (DNA, DNA[:70], 5), (DNA, DNA[1:], -80), (DNA, DNA * 2, 88), ("T" * 71, "T" * 65, 71))


def test_searching_in_a_constant():
    def places(text):
        total = text.index("TAC")
        for c in text:
            total = (5 * total + "ACGT".index(c) + "TA".find(c) + "AATA".count(c)) % 1009
        return total

    natively(places, (DNA,), (DNA + "N",), ("A" * 70,))


def test_bytes():
    def checksum(data):
        total = 0
        for byte in data:
            total = (31 * total + byte) % 1009
        return total, data.startswith(b"\x89P"), b"NG" in data, data[1:4], data[:2] == b"ab", b"0123"[total % 4]

    natively(checksum, (b"\x89PNG",), (b"",), (b"ab" * 9,))


def test_classes_of_characters():
    def classes(text):
        counts = np.zeros(8, int)
        for c in text:
            found = c.isalnum(), c.isalpha(), c.isdecimal(), c.isdigit(), c.isnumeric(), c.isspace(), c.islower()
            for k, is_of_class in enumerate((*found, c.isupper())):
                counts[k] += is_of_class * (1 + ord(c))
        return counts, text[48:58].isdigit(), text[:0].isalpha(), text.isalnum()

    natively(classes, ("".join(map(chr, range(128))),), (MIXED,))
    for name in "isalnum", "isspace", "islower", "isnumeric":
        codes = [*range(0x3100), *range(0x3100, sys.maxunicode + 1, 13)]
        assert _class_table(name)[codes].tolist() == [getattr(chr(code), name)() for code in codes]


def test_conversions():
    def converted(text, shift):
        total, last = 0, ""
        for c in text:
            total += int(c) if c.isdigit() else ord(c.upper()) - ord("A") + ord(c.lower())
            last = chr(ord(c) + shift)
        return total, last

    natively(converted, ("a1Z{@" * 20, 1), ("a1Z{@" * 20, 4000), ("a1Z{@" * 20, -200), ("Éñ7\u0663" * 20, 1))
    agree(lambda text: text[1].upper() == "SS", given("aß" * 40))


def test_keys_of_known_dicts():
    def translated(strand):
        code, total, acid = {"A": 0.5, "C": 1.5, "G": 2.5, "T": 3.5}, 0.0, None
        for i in range(0, len(strand), 3):
            acid = CODONS.get(strand[i : i + 3], "?")
            total += code[strand[i]] + (acid == "*") + len(NAMES[strand[i]]) + (strand[i : i + 2] in ("GA", "T", 3))
            if strand[i] in SCORES and strand[-i] in {"A", "T"}:
                total += SCORES[strand[i]][strand[-i]]
        return total, acid, NAMES.get(strand[1]), NAMES.get(strand[:2])

    natively(translated, (DNA,), (DNA + "C",), (DNA + "CñC",))


def test_a_missing_key_is_shown_after_the_earlier_stores():
    def counted(counts, strand):
        for letter in strand:
            counts[{"A": 0, "C": 1, "G": 2, "T": 3}[letter]] += 1

    counts = np.zeros(4, int)
    with pytest.raises(KeyError, match="N"):
        sdfgjit.jit(strict=True)(counted)(counts, DNA + "NAAA")
    assert counts.tolist() == [DNA.count(letter) for letter in "ACGT"]


def test_constants_are_read_at_run_time():
    def spelled(codes):
        total = 0
        for code in codes:
            total += ("ACGT"[code] == "G") + ord(DNA[code])
        for letter in DNA:
            total += letter == "T"
        return total

    natively(spelled, (np.array([0, 2, -1, 2]),), (np.array([4]),))


def test_a_run_of_characters_is_carried():
    def longest_run(text):
        previous, start, best = None, 0, ""
        for i, c in enumerate(text):
            if c != previous:
                previous, start = c, i
            if i + 1 - start > len(best):
                best = text[start : i + 1]
        return best, previous

    natively(longest_run, (DNA + "GGG",), (MIXED,))


def test_other_uses_are_left_to_python():
    def used(text, x):
        mode = text[:4]
        padded = np.pad(x, 1, mode), np.zeros(2, text[4:6]), x.astype(text[4:6])
        return padded, f"{text[0]}{mode}", text[0] + mode * 2, float(text[5]), max(text), sorted(mode), text.split("i")

    agree(used, given("wrapi2" * 12, np.arange(3.0)))


def test_a_text_from_a_callback_is_read_natively():
    def counted(text):
        upper, total = text + "A", 0
        for i in range(len(upper)):
            total += upper[i] == "A"
        for i, c in enumerate(f"{total}{text}"):
            total += i * (c == "T")
        return total

    compiled = agree(counted, given(DNA), given(MIXED))
    assert {each.name for each in callbacks_of(compiled)} == {"text + 'A'", "f-string", ""}


def test_characters_in_native_containers():
    def counted(text):
        counts, bases, opened, seen = {}, {"A": 0, "T": 0}, [], set()
        for c in text:
            counts[c] = counts.get(c, 0) + 1
            if c in bases:
                bases[c] += 1
            if opened and opened[-1] == c:
                opened.pop()
            else:
                opened.append(c)
            seen.add(c)
        return counts, bases, opened, len(seen), "G" in seen, counts.get("C")

    natively(counted, (DNA,), (MIXED,))

    def mixed(text):
        found = []
        for c in text:
            found.append(c)
        return np.array(found), 71 in found, "GA" in found, max(found), sorted(found), "".join(found)

    agree(mixed, given(DNA))


def test_recursion_over_slices():
    def is_palindrome(text):
        return len(text) < 2 or (text[0] == text[-1] and is_palindrome(text[1:-1]))

    agree(is_palindrome, given(DNA + DNA[::-1]), given(DNA + "C" + DNA[-2::-1]))


def test_an_array_from_a_branch_that_a_later_guard_rules_out():
    def joined(x, n):
        doubled = None
        if np.logical_and(x[0] > 0, n == 1):
            doubled = x * 2
        return (1, "two", 3.0)[n], doubled

    agree(joined, given(np.ones(2), 2), given(np.ones(2), 1))
