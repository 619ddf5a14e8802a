"""Random programs print the same once they are converted."""

import itertools

from benchmarks.programs.score import difference, score


def test_random_programs_print_the_same(tmp_path):
    outcomes = list(score(itertools.count(), 30, tmp_path))
    assert len(outcomes) == 30
    assert [outcome for outcome in outcomes if outcome.verdict != "same"] == []


def test_only_rounding_is_no_difference():
    assert not difference("loss 1.00001 (2,)\n", "loss 1.0 (2,)\n")
    assert difference("loss 1.01\n", "loss 1.0\n")
    assert difference("v0 8 [1.0]\n", "v0 4 [1.0]\n")
    assert difference("loss 1.0\n", "loss 1.0\nloss 2.0\n")
