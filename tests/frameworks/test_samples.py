"""A seeded slice of PyTorch's own samples. benchmarks/ runs them all."""

import random

import pytest

from benchmarks import module_db, op_db
from benchmarks.samples import run, verdict
from transform.rulebook.book import shipped_book


@pytest.mark.parametrize(
    ("database", "count", "common"),
    [(op_db, 40, ["add", "sum", "where"]), (module_db, 12, ["nn.AvgPool2d", "nn.GroupNorm"])],
    ids=["op_db", "module_db"],
)
def test_no_sample_is_silently_wrong(database, count, common):
    sources = database.sources()
    names = [*common, *random.Random(0).sample(sorted(sources), count)]
    found = dict(run({name: sources[name] for name in names}, 6, shipped_book()))
    wrong = [
        (s.body, o.detail) for findings in found.values() for s, o in findings if o.status in ("differs", "crashes")
    ]
    assert not wrong
    assert {name: verdict(found[name]) for name in common} == dict.fromkeys(common, "matches")
