"""A user's rule for a library of their own converts, runs and is proved."""

from tests.helpers.projects import output_of
from tests.helpers.scripts import run_script


def test_a_header_and_a_rule_convert_a_program_that_runs(tmp_path, library):
    program = tmp_path / "program.py"
    program.write_text(
        "import torch\nfrom myops import scale\n\n"
        "x = torch.ones(2)\nprint(scale(x, shift=1).tolist(), scale(by=3, x=x).tolist())\n"
    )
    output_of("convert", program, "-o", tmp_path / "out", *library)
    assert run_script("out/program.py", cwd=tmp_path, without_torch=True) == "[3.5, 3.5] [3.0, 3.0]\n"


def test_a_users_rule_is_proved_and_checked(tmp_path, library, monkeypatch):
    (tmp_path / "myops.py").write_text("def scale(x, by=2.5, shift=0):\n    return x * by + shift\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert ": 0 failed" in output_of("rules", "test", tmp_path / "myops.toml", *library)
    assert "1 rules: 0 faults" in output_of("rules", "check", tmp_path / "myops.toml", *library)
