"""Run a command on MindSpore's Ascend backend with no card: `python -m benchmarks.ascend.dry_run COMMAND...`.

MindSpore's simulation mode does its own inference, dispatch and choice of kernels, and launches none, so every result
reads back as zeros. Its plugin links to CANN, for which empty libraries are built here. That needs Linux on x86-64,
gcc, ldd and nm, and depends on the symbols of the 2.10 wheel.
"""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

#: A simulation names no chip, and several layers ask for it. It is returned as libstdc++'s old, counted string.
CHIP = r"""
#include <string.h>
static long zero(void) { return 0; }
static long handle(void) { static char room[4096]; return (long)room; }
static struct { long length, room; int users, gap; char text[16]; } chip = {10, 10, 1 << 30, 0, "ascend910b"};
char **_ZNK9mindspore9MsContext18ascend_soc_versionEv(char **out) { chip.users++; *out = chip.text; return out; }
"""
CONVERTER_STEPS = (
    "ConvertToAclOpType ConvertToAclAttr ConvertInputToAclAttr ConvertAttrToAclInput ProcessRunnerSpecialInfo Reset"
)
#: By a part of their mangled names, what takes the place of the functions that hand a kernel over to CANN.
HAND_OVERS = {
    "6ascend12GetOpApiFuncE": 'void *@(char *name) { return strncmp(name, "aclCreate", 9) ? zero : handle; }',
    "12AclKernelMod6LaunchE": "long @(void) { return 1; }",
    **{f"12AclConverter{len(step)}{step}E": "void @(void) {}" for step in CONVERTER_STEPS.split()},
}


def output_of(*command: object, **variables: str) -> str:
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, env=os.environ | variables)
    return done.stdout + done.stderr


def build(library: Path, source: str = "") -> None:
    # Without -O2 a function may get an odd address, which C++ takes for a virtual method.
    options = ["-shared", "-fPIC", "-O2", "-w", "-x", "c", "-", "-o", str(library), f"-Wl,-soname,{library.name}"]
    subprocess.run(["gcc", *options], input=source, text=True, check=True)


def empty_function(name: str) -> str:
    body = "return 0;"
    if "StatusFactory8Instance" in name:  # static constructors write to this std::map
        body = "static void *map[64]; if (!map[3]) map[3] = map[4] = map + 1; return (long)map;"
    elif "AscendString9GetString" in name:
        body = 'return (long)"";'
    elif re.match(r"_ZN2ge\d+(AscendString|Shape|TensorDesc|Tensor|Operator)C[12]", name):
        body = "self[0] = self[1] = 0; return 0;"
    return f"long {name}(void **self) {{ {body} }}\n"


def environment(folder: Path) -> dict[str, str]:
    """Builds the libraries in the folder, and gives the variables under which MindSpore uses them."""
    spec = importlib.util.find_spec("mindspore")
    assert spec and spec.origin
    package, libraries = Path(spec.origin).parent, folder / "cann" / "lib64"  # MindSpore looks for such a path
    libraries.mkdir(parents=True)
    plugin = package / "lib" / "plugin" / "libmindspore_ascend.so.2"
    shipped = {path.name for path in package.rglob("*.so*")}
    for name in set(re.findall(r"(\S+) => not found", output_of("ldd", plugin))) - shipped:
        build(libraries / name)
    missing = re.findall(r"undefined symbol: (\w+)", output_of("ldd", "-r", plugin, LD_LIBRARY_PATH=str(libraries)))
    names = {name for name in missing if not name.lstrip("_").startswith("Py")} | {"aclInit", "aclFinalize"}
    build(libraries / "libascendcl.so", "".join(map(empty_function, names)))

    symbols = output_of("nm", "-D", "--defined-only", plugin.with_name("libmindspore_ops_ascend.so"))
    found = ((text, name) for part, text in HAND_OVERS.items() for name in re.findall(rf" T (\w*{part}\w*)", symbols))
    build(preload := libraries / "libdryrun.so", CHIP + "\n".join(text.replace("@", name) for text, name in found))
    return {"MS_SIMULATION_LEVEL": "1", "LD_LIBRARY_PATH": str(libraries), "LD_PRELOAD": str(preload)}


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | environment(Path(scratch))))
