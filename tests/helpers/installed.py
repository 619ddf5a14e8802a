"""Libraries of our own, laid out as pip leaves them."""

from tests.helpers.projects import tree


def install(site, name, files, requires=(), version="1.0"):
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    header = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}", "Provides-Extra: torch"]
    metadata = "\n".join([*header, *(f"Requires-Dist: {line}" for line in requires), "", "What it does.\n"])
    files = files | {f"{info}/METADATA": metadata, f"{info}/LICENSE": "Use it as you like.\n"}
    tree(site, files | {f"{info}/RECORD": "".join(f"{path},,\n" for path in [*files, f"{info}/RECORD"])})
