"""Users' Mako templates, with the variables that ST's tools give theirs."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from mako import exceptions
from mako.lookup import TemplateLookup
from mako.template import Template

from transform.common.errors import MindportError
from transform.graph.inspection.figures import Analysis, TensorInfo
from transform.graph.io.nnef.lowering.finishing import Names

TEMPLATES = Path(__file__).with_name("templates")
#: By the name that --template takes.
RULES = {"c-header": TEMPLATES / "c_header.h.mako"}

#: C has no portable type for the floats of 16 bits, so they are given as their bits.
_C_TYPES = {"float32": "float", "float64": "double", "bool": "uint8_t", "float16": "uint16_t", "bfloat16": "uint16_t"}
_C_TYPES |= {f"{sign}int{bits}": f"{sign}int{bits}_t" for sign in ("", "u") for bits in (8, 16, 32, 64)}


def c_identifier(name: str) -> str:
    text = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in name).strip("_")
    return text if text[:1].isalpha() else f"model_{text}".rstrip("_")


def c_string(text: str) -> str:
    """A literal that holds the text, and that ends no comment and forms no trigraph."""
    plain = (
        chr(byte) if 32 <= byte < 127 and chr(byte) not in '"\\?*' else f"\\{byte:03o}"
        for byte in text.encode(errors="replace")
    )
    return f'"{"".join(plain)}"'


def _tensors(tensors: tuple[TensorInfo, ...], names: Names) -> list[dict[str, Any]]:
    return [
        {
            "name": names.unique(c_identifier(tensor.name)),
            "original_name": tensor.name,
            "idx": index,
            "shape": tensor.shape,
            "size": tensor.size,
            "c_type": _C_TYPES.get(tensor.dtype, "uint8_t"),
            "c_size": tensor.nbytes,
            "c_mem_pool": tensor.pool and c_identifier(tensor.pool),
            "quantization": {"scales": list(tensor.scales), "zero_points": list(tensor.zero_points)}
            if tensor.scales
            else {},
        }
        for index, tensor in enumerate(tensors)
    ]


def template_variables(name: str, analysis: Analysis) -> dict[str, Any]:
    inputs, outputs, names = analysis.inputs, analysis.outputs, Names()
    is_vague = any(each.nbytes is None or each.size is None for each in (*inputs, *outputs))
    if analysis.metrics.ram is None or not outputs or is_vague:
        raise MindportError(" ".join(["a template needs the size of every tensor.", *analysis.notes]))
    return {
        "name": c_identifier(analysis.c_name or name),
        "inputs": _tensors(inputs, names),
        "outputs": _tensors(outputs, names),
        "allocate_inputs": any(each.pool for each in inputs[:1]),
        "allocate_outputs": any(each.pool for each in outputs[:1]),
        "activations": [(pool if isinstance(pool, int) else c_identifier(pool), size) for pool, size in analysis.pools],
        "metrics": asdict(analysis.metrics),
        "c_string": c_string,
    }


def render_template(template: Path | str, variables: dict[str, Any]) -> str:
    """`template` is a file, or the name of a shipped one. A template is a program: it runs with the caller's rights."""
    path = RULES[str(template)] if str(template) in RULES and not Path(template).is_file() else Path(template)
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise MindportError(f"{path}: {error.strerror}; the shipped templates are: {', '.join(RULES)}") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise MindportError(f"{path}:{line}: the text is not UTF-8") from None
    try:
        compiled = Template(text, filename=str(path), uri=path.name, lookup=TemplateLookup([str(path.parent)]))
    except (exceptions.SyntaxException, exceptions.CompileException) as error:
        raise MindportError(f"{path}:{error.lineno}: {str(error).partition(' in file ')[0]}") from None
    except Exception as error:  # Code in <%! %> runs at once.
        raise _located(path, error, variables) from None
    try:
        return str(compiled.render(**variables))
    except Exception as error:
        raise _located(path, error, variables) from None


def _located(path: Path, error: Exception, variables: dict[str, Any]) -> MindportError:
    places = [
        f"{record[4]}:{record[5]}"
        for record in exceptions.RichTraceback(error, error.__traceback__).records
        if record[5]
    ]
    cause = f"{type(error).__name__}: {error}"
    if "Undefined" in cause:
        cause = f"it uses a name that is not defined; the variables are {', '.join(variables)}"
    return MindportError(f"{places[-1] if places else path}: {cause}")
