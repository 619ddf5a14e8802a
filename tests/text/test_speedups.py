"""The short cuts give what the long way gives."""

import ast
import itertools
import threading
from codecs import BOM_UTF8
from pathlib import Path

import libcst as cst
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import growth
from tests.helpers.projects import tree
from transform import convert_tree, load_book
from transform.common.paths import RULES
from transform.rulebook.book import index_rules, shipped_rule_files
from transform.rulebook.helpers.library import HelperLibrary, _File
from transform.rulebook.rules import load_rule_file
from transform.source.analysis.modules.outline import imports_in, outline_of, up_to_last_import
from transform.source.analysis.modules.words import bound_words, import_words
from transform.syntax.parsing import parse
from transform.syntax.positions import Locator
from transform.syntax.printing import render
from transform.syntax.tree import _FIELDS, _SHORTCUTS, Index, _in_fields

PIECES = [
    "a = 1\n",
    "a = b; b = 2  # both\n",
    "\n# above\n",
    "b = (\n  a,\n)\n",
    'text = """\n  a\n"""\n',
    "b = 1 \\\n  + 2\n",
    "if a:\n    b\n    # inside\nelif b: a\nelse:\n\tb = 2\n\t# at the end\n",
    "@b\n# between\n@a\ndef f():\n    b = 1\n\n    return a\n",
    "@(\n  b\n)\nclass C:\n  def g(self):\n    b\n  # in the class\n  a = 1\n",
    "def f(\n    a,  # one\n    c=(1,\n 2),\n) -> b:  # two\n\n    # three\n    b\n    # four\n",
    "class C:\n\tasync def g(c): b\n\tdef g(c):\n\t\t@b\n\t\tdef h():\n\t\t\ta\n\t\ta\n",
    "try:\n    b\nexcept E:\n    a\nfinally:\n    b\n",
    "match b:\n    case 1:\n        a\n    case _:\n        b\n    # after the cases\n",
]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1), st.sampled_from(["\n", "\r\n"]), st.booleans(), st.randoms())
def test_copying_unchanged_statements_prints_what_libcst_prints(pieces, newline, is_ended, random):
    text = "".join(pieces).replace("\n", newline)
    parsed = parse(text if is_ended else text.rstrip())
    index = Index(parsed.tree)

    def edit(original, node):
        if type(node) is cst.SimpleStatementLine and random.random() < 0.1:
            return random.choice([[node, node], [cst.If(cst.Name("moved"), cst.IndentedBlock([node]))]])
        return cst.Name("c") if type(node) is cst.Name and node.value == "a" and random.random() < 0.3 else node

    tree = index.rebuild(edit, {cst.SimpleStatementLine, cst.Name})
    assert render(parsed, tree, Locator(parsed, index)) == tree.code


def test_shipped_rules_pass_the_checks_that_loading_them_skips():
    assert index_rules({path: load_rule_file(path) for path in shipped_rule_files()}) == load_book().rules


@pytest.mark.parametrize(
    "text",
    ["if True:\n    mine = 1", "try:\n    import a as mine\nfinally:\n    pass", "a, mine = 1, 2", "mine: int=1"],
)
def test_a_helper_is_found_however_it_is_bound(text, tmp_path):
    (tmp_path / "mine.py").write_text(f"{text}\n")
    library = HelperLibrary(load_book())
    library._files.append(_File(tmp_path / "mine.py"))
    assert "mine" in library.written("mine").names


def test_each_helper_is_found_without_parsing_the_others():
    whole = {ast.dump(node) for path in (RULES / "support").rglob("*.py") for node in ast.parse(path.read_bytes()).body}
    library = HelperLibrary(load_book())
    helpers = library.all_written()
    assert all(library.written(name) is helper for name, helper in helpers.items())
    assert {ast.dump(helper.node) for helper in helpers.values()} == {
        dump for dump in whole if not dump.startswith(("Import", "Expr"))
    }


IMPORTS = [
    "import a.b as c, d\n",
    "from . import e\n",
    "from ..f.g import *\n",
    "from h import (i,  # (j)\n    k as l,\n)\n",
    "from m \\\n    import n, \\\n    o\n",
    "x = 1; from p import q; import r\n",
    "if x: from s import(t)\n",
    "def u():\n\timport v  # 导入\n",
    '"""\nimport w\nclass C:\n"""\n',
    "class D:\n    from x import y\n",
    "from \\\n  .. \\\n  import z\n",
    "from.import*\n",
    "@important\ndef plain(): pass\n",
    "x = (1  # import\n@ 2)\n",
]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.lists(st.sampled_from(IMPORTS), min_size=1), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans())
def test_sieves_find_every_import(pieces, newline, is_ended):
    text = "".join(pieces).replace("\n", newline)
    code = (text if is_ended else text.rstrip()).encode()
    imports = list(imports_in(ast.parse(code).body))
    found = {word for words in import_words(code) for word in words.sources | words.names}
    assert {part for one in imports for part in f"{one.module}.{one.name or ''}".split(".") if part} <= found
    assert list(imports_in(up_to_last_import(Path("a.py"), code))) == imports
    assert list(imports_in(up_to_last_import(Path("a.py"), BOM_UTF8 + code))) == imports
    is_by_dots = any(not one.module.strip(".") for one in imports)
    assert "" in found or not is_by_dots


def test_the_sieve_for_star_imports_lets_every_bound_name_through():
    source = b"""
from a import (b,
    c as d)
import e.f
if e:
    g = (h) = 1; i \\
        = 2
else:
    async def j(): return len(g)
class K: pass
"""
    assert set(outline_of(ast.parse(source).body, source).names) == {"b", "d", "e", "g", "h", "i", "j", "K"}
    assert {"b", "d", "e", "g", "h", "i", "j", "K"} <= bound_words(source)
    assert "len" not in bound_words(source)
    assert "First" in bound_words("class First: pass".encode("utf-8-sig"))


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("ending", ["", ";", " \\\n", " \\\n    # why", " \\\n \\\n", " \\\n    ;"])
def test_a_definition_parses_alone_however_its_last_line_ends(ending, newline):
    source = f"""
def f(): return 1{ending}
if f:
    def g():
        return 2{ending}
class K:
    def m(self):
        return 3{ending}
""".replace("\n", newline)
    outline = outline_of(ast.parse(source).body, source.encode())
    f, g, k = (outline.definitions[name] for name in "fgK")
    found = [f.parsed(), g.parsed(), k.parsed().body[0], k.parsed_method("m")]
    assert [ast.unparse(node.body) for node in found] == ["return 1", "return 2", "return 3", "return 3"]
    assert ast.unparse(ast.parse(outline.script)) == "pass\nif f:\n    pass\npass"


@pytest.mark.parametrize("decorator", ["@d", "@(\n    d\n)", "@\\\n    d", "@(  # why\n\n    d\n)\n@e"])
@pytest.mark.parametrize("start", [b"", BOM_UTF8, b"@d\nclass K: pass\n"])
def test_the_script_keeps_nothing_of_a_decorator(start, decorator):
    source = start + f"{decorator}\ndef f(): pass\nx = 1\n".encode()
    script = ast.parse(outline_of(ast.parse(source).body, source).script)
    assert ast.unparse(script) == "pass\n" * (1 + (b"class" in start)) + "x = 1"


def test_the_shortcuts_to_a_nodes_children_find_what_its_fields_hold():
    index = Index(cst.parse_module("def f(a: int):\n    b = c = g(a[0, 1:] + 2, k=[a.b])\n    b\n"))
    for kind, shortcut in _SHORTCUTS.items():
        assert index.all(kind)
        assert all(shortcut(node) == _in_fields(node, _FIELDS) for node in index.all(kind))


def calls_to_convert(folder, files):
    """A count that does not depend on the machine, as a time would."""
    calls = itertools.count()
    tree(folder, files)
    threading.setprofile(lambda *_: next(calls))  # a file is converted in a thread of its own
    try:
        assert convert_tree(folder, jobs=1).changes
    finally:
        threading.setprofile(None)
    return next(calls)


@pytest.mark.parametrize("make", [growth.long_function, growth.long_file, growth.chain_of_classes, growth.tree])
def test_the_work_grows_with_the_size(tmp_path, make):
    _, small, large = (calls_to_convert(tmp_path / str(size), make(size)) for size in (2, 30, 300))
    assert 5 * small < large < 12 * small


def test_the_index_of_an_edited_tree_stays_out_of_what_is_unchanged():
    index = Index(cst.parse_module("if a:\n    b = c\nd = e\n"))
    edited = index.rebuild(lambda old, new: cst.Name("f") if getattr(old, "value", "") == "e" else new, {cst.Name})
    for version, names in (index.root, []), (edited, ["f"]):
        found = index.of_edited(version, with_all_statements=True)
        assert (list(found.names), len(found.all(cst.SimpleStatementLine))) == (names, 2)
