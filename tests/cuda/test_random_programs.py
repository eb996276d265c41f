"""Odd seeds give small arrays the schedules of large ones."""

import pytest

from tests.fuzz import checking, language, programs


@pytest.mark.parametrize("seed", range(16))
def test_a_random_program_agrees_with_numpy(cuda, seed, tmp_path):
    print((program := programs.generate(seed)).source)
    assert checking.check_on_cuda(program, seed, tmp_path) >= 2


@pytest.mark.parametrize("seed", range(6))
def test_a_random_program_in_the_wider_language_agrees(cuda, seed, tmp_path):
    print((program := language.generate(seed)).source)
    assert checking.check_on_cuda(program, seed, tmp_path) == 6
