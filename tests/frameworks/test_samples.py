"""A seeded slice of PyTorch's own samples. benchmarks/ runs them all."""

import random

import pytest

from benchmarks import module_db, op_db
from benchmarks.samples import run, verdict
from transform.rulebook.book import shipped_book

#: The entries of the slice that do not match, with their worst status.
KNOWN_FAILURES = {
    "linalg.eigh": "marked",  # the signs of eigenvectors
    "jiterator_unary": "marked",
    "masked.logsumexp": "marked",
}


@pytest.mark.parametrize(
    ("database", "count", "common"),
    [(op_db, 40, ["add", "sum", "where"]), (module_db, 12, ["nn.AvgPool2d", "nn.GroupNorm"])],
    ids=["op_db", "module_db"],
)
def test_samples_match_but_for_the_known_failures(database, count, common):
    sources = database.sources()
    names = [*common, *random.Random(0).sample(sorted(sources), count)]
    found = dict(run({name: sources[name] for name in names}, 6, shipped_book()))
    details = {name: {outcome.detail for _, outcome in found[name] if outcome.detail} for name in names}
    verdicts = {name: verdict(found[name]) for name in names}
    assert verdicts == {name: KNOWN_FAILURES.get(name, "matches") for name in names}, details
