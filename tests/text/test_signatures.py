"""`mindport signatures`, and what the table of PyTorch says."""

import json

import msgspec
import pytest
from click.testing import CliRunner

from transform.cli import main
from transform.rulebook.book import shipped_book
from transform.rulebook.reference import signature_text
from transform.rulebook.signatures import Table

HEADER = """
#include <cstdint>
#include <optional>
#include <string>
#include <vector>
namespace at { class Tensor; }
namespace demo {
struct Plan;
enum class Mode { Fast, Exact };
constexpr int kTile = 4 * 8;
using Shape = std::vector<int64_t>;
at::Tensor scale(const at::Tensor& x, float by = 0.1f, bool exact = false);
at::Tensor scale(const at::Tensor& x, const at::Tensor& by);
at::Tensor pad(const at::Tensor& x, Shape by = {1, -1}, const std::string& how = "edge",
               std::optional<double> fill = {});
void tune(const Plan& plan, Mode mode = Mode::Exact, int tile = kTile /* a = b */, int lambda = 1'000, int = -1);
std::string title(std::string text = std::string(3, 'a'));
template <class T> T generic(T);
class Opset9 {
 public:
  explicit Opset9(int seed = 0);
  Opset9(const Opset9&);
  int relu(int x);
  int clip(int x, int low);
  static int version();
  void gone() = delete;
  bool operator==(const Opset9&) const;
 private:
  int hidden();
};
inline int Opset9::relu(int x) { return x; }
struct Opset10 { int clip(int x, int low, int high); };
#ifdef EXTRA
int extra(int level = EXTRA);
#endif
}
namespace other { int elsewhere(); }
"""


@pytest.fixture
def header(tmp_path):
    path = tmp_path / "include" / "demo.h"
    path.parent.mkdir()
    path.write_text(HEADER)
    return path


def mindport(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def apis(*arguments):
    result = mindport("signatures", *arguments)
    assert result.exit_code == 0, result.output
    return msgspec.json.decode(result.stdout, type=Table).apis


def spelled(api):
    return [signature_text("", overload) for overload in api.overloads]


def test_lists_overloads_with_python_defaults_and_kinds(header):
    found = apis(header, "--namespace", "demo")
    assert {name: spelled(api) for name, api in found.items() if api.overloads} == {
        "demo.scale": ["(x, by=0.1, exact=False)", "(x, by)"],
        "demo.pad": ["(x, by=(1, -1), how='edge', fill=None)"],
        "demo.tune": ["(plan, mode=1, tile=32, lambda_=1000, arg5=-1)"],
        "demo.title": ["(text=...)"],
        "demo.Opset9": ["(seed=0)"],
        "demo.Opset9.relu": ["(self, x)"],
        "demo.Opset9.clip": ["(self, x, low)"],
        "demo.Opset9.version": ["()"],
        "demo.Opset10.clip": ["(self, x, low, high)"],
    }
    (pad,) = found["demo.pad"].overloads
    assert [p.kinds for p in pad.parameters] == [("tensor",), ("ints",), ("str",), ("float", "none")]
    assert pad.returns == "tensor"
    assert [found[f"demo.Opset9{name}"].kind for name in ("", ".relu", ".version")] == ["class", "method", "function"]


def test_reports_what_is_unmapped_until_a_type_file_maps_it(header, tmp_path):
    warnings = mindport("signatures", header).stderr
    assert "unmapped type demo::Plan" in warnings
    assert "unmapped default std::string(3,'a')" in warnings
    types = tmp_path / "types.toml"
    types.write_text("""format = 1
        kinds = {"demo::Plan" = ["other"], "demo::Mode" = ["str"]}
        defaults = {"demo::Mode::Exact" = "'exact'"}""")
    assert "unmapped type" not in mindport("signatures", header, "--types", types).stderr
    plan, mode, *_ = apis(header, "--types", types, "--namespace", "demo")["demo.tune"].overloads[0].parameters
    assert (plan.kinds, mode.kinds, mode.default) == (("other",), ("str",), "'exact'")


@pytest.mark.parametrize(
    ("declaration", "default"),
    [
        ("int f(std::array<int, 2> a = {{1, 2}});", "(1, 2)"),
        ("int f(double a = std::numeric_limits<double>::infinity());", "float('inf')"),
        ('#define DECLARE(name) int name(const char* a = "x");\nDECLARE(f)', "'x'"),
        ('extern "C" { int f(bool a = 1); }', "True"),
    ],
)
def test_awkward_defaults(tmp_path, declaration, default):
    path = tmp_path / "odd.h"
    path.write_text(f"#include <array>\n#include <limits>\n{declaration}\n")
    assert spelled(apis(path)["odd.f"]) == [f"(a={default})"]


def test_filters_and_names(header):
    assert "demo.other.elsewhere" in apis(header)
    assert set(apis(header, "--class", "Opset10", "--module", "a.b")) == {"a", "a.b", "a.b.Opset10", "a.b.Opset10.clip"}


def test_newest_version_wins(header):
    found = apis(header, "--class", "Opset", "--newest")
    assert spelled(found["demo.Opset.clip"]) == ["(self, x, low, high)"]
    assert "Opset9::relu" in found["demo.Opset.relu"].overloads[0].declaration


@pytest.mark.parametrize("source", ["options", "command", "arguments"])
def test_takes_include_paths_and_macros(header, tmp_path, source):
    umbrella = tmp_path / "all.h"
    umbrella.write_text("#include <demo.h>\nstatic_assert(__cplusplus > 201703L);\n")
    words = ["g++", "-I", "include", "-DEXTRA=7", "-std=gnu++20", "-fno-such-option", "-c", "all.cpp"]
    database = tmp_path / "compile_commands.json"
    entry = {"directory": str(tmp_path), "file": "all.cpp", source: " ".join(words) if source == "command" else words}
    database.write_text(json.dumps([{"directory": "/", "file": "far.cpp", "command": "g++ -DEXTRA=1"}, entry]))
    options = ["-I", header.parent, "-DEXTRA=7", "--std", "c++20"]
    found = apis(
        umbrella, "--namespace", "demo", *(options if source == "options" else ["--compile-commands", database])
    )
    assert spelled(found["demo.extra"]) == ["(level=7)"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("Missing make(int size);", [], "unknown type name 'Missing'"),
        ('#include "absent.h"\nint f();', [], "'absent.h' file not found"),
        ("int f();", ["--std", "c++1000"], "c++1000"),
        ("int f();", ["--namespace", "nope"], "declare no functions"),
        ("int f();", ["--module", "not a name"], "not the name of a Python module"),
        ("int f();", ["--types", None], "not a type file"),
        ("int f();", ["--compile-commands", None], "not a compilation database"),
    ],
)
def test_bad_input_gives_no_table(tmp_path, text, options, message):
    path = tmp_path / "bad.h"
    path.write_text(text)
    result = mindport("signatures", path, *(option or path for option in options))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("torch.Tensor.size", ["(input)", "(input, dim)"]),
        ("torch.Tensor.permute", ["(input, *dims)"]),
        ("torch.Tensor.add_", ["(input, other, *, alpha=1)", "(input, alpha, other)"]),
        ("torch.cat", ["(tensors, dim=0, *, out=None)"]),
        ("torch.nn.functional.gelu", ["(input, *, approximate='none', out=None)"]),
        ("torch.fft.fft2", ["(input, s=None, dim=(-2, -1), norm=None, *, out=None)"]),
        ("torch.nn.modules.linear.Linear", ["(in_features, out_features, bias=True, device=None, dtype=None)"]),
        ("torch.functional.F.relu", ["(input, inplace=False)"]),
        ("torch.nn.utils.weight_norm.weight_norm", ["(module, name='weight', dim=0)"]),
    ],
)
def test_torch_table_describes_the_python_api(path, expected):
    book = shipped_book()
    assert spelled(book.apis[book.canonical(path)]) == expected
