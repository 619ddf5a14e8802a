"""The parts of a page of the manual."""


def blocks(page, language=""):
    """The code blocks whose language starts so."""
    fenced = (part.partition("\n") for part in page.read_text(encoding="utf-8").split("```")[1::2])
    return [text for name, _, text in fenced if name.startswith(language)]
