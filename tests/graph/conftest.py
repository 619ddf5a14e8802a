import pytest

from transform.graph.emit import running
from transform.harness.frameworks.for_mindspore import use_one_thread
from transform.harness.worker import Raised, Worker

use_one_thread()


@pytest.fixture
def in_process(monkeypatch):
    """Spares emit's worker the seconds that importing a framework takes."""

    def call(_, function, *arguments):
        try:
            return getattr(running, function)(*arguments)
        except Exception as error:
            raise Raised(type(error).__name__, str(error), []) from error

    monkeypatch.setattr(Worker, "call", call)
