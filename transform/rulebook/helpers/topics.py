"""The helpers in ms_support.py stand together by topic, which is the file that each comes from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from transform.rulebook.helpers.definitions import TOPIC_LINE, Definition, Topic


def by_topic(definitions: Sequence[Definition]) -> list[Definition]:
    """Each topic after those that it mentions, and those without one last."""
    members: dict[Topic, list[Definition]] = defaultdict(list)
    for definition in definitions:
        if definition.topic:
            members[definition.topic].append(definition)
    topic_of = {name: topic for topic, own in members.items() for one in own for name in one.names}
    ordered: list[Definition] = []

    def include(topic: Topic) -> None:
        own = members.pop(topic, [])
        for other in sorted({topic_of[name] for one in own for name in one.mentions if name in topic_of}):
            include(other)
        ordered.extend(sorted(own, key=lambda one: one.line))

    for topic in sorted(members):
        include(topic)
    return ordered + sorted((one for one in definitions if not one.topic), key=lambda one: one.names)


def headings(definitions: Sequence[Definition]) -> Iterator[str]:
    """What stands above each: a line where the topic changes."""
    before = None
    for topic in (definition.topic for definition in definitions):
        yield f"{TOPIC_LINE}{topic.title}\n" if topic and topic != before and topic.title else ""
        before = topic or before
