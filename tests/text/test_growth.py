"""The work of converting grows no faster than the input. Calls are counted, since a clock depends on the machine."""

import sys
import threading
from itertools import count

import pytest

from benchmarks import growth


def calls(make, size):
    counter = count()

    def note(frame, event, argument):
        next(counter)

    threading.setprofile(note)  # Converting runs in a thread with a large stack.
    sys.setprofile(note)
    try:
        growth.seconds(make, size)
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
    return next(counter)


@pytest.mark.parametrize("make", [growth.long_function, growth.long_file, growth.chain_of_classes, growth.tree])
def test_ten_times_the_size_takes_at_most_twelve_times_the_work(make):
    growth.seconds(make, 3)  # loads the rules
    small, large = calls(make, 20), calls(make, 200)
    assert 3 * small < large <= 12 * small
