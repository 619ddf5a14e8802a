"""An API's mapping and its differences, as Markdown."""

from transform.common.diagnostics import ADVICE
from transform.rulebook.book import RuleBook
from transform.rulebook.reference import entry, remarks, signature_text

_MAX_OVERLOADS = 4


def describe(api: str, book: RuleBook) -> str | None:
    rule = book.rules.get(api)
    if book.is_namespace(api) and not rule:
        return None
    overloads = () if book.is_attribute(api) else book.overloads(api)[:_MAX_OVERLOADS]
    heading = "\n".join(signature_text(api, overload) for overload in overloads) or api
    lines = [f"```python\n{heading}\n```", ""]
    if not rule:
        return "\n".join([*lines, f"- **Gap:** {book.advice(api) or ADVICE['MP101']}"])
    prose = dict(remarks(rule))
    for label, text in entry(rule):
        code, _, condition = " ".join(text.split()).partition(", when ")
        shown = text if label in prose else code if label == "stays" else f"`{code}`"
        lines.append(
            f"- **{label.capitalize()}:** {shown}"
            + (f", when `{condition}`" if condition and label not in prose else "")
        )
    return "\n".join(lines)
