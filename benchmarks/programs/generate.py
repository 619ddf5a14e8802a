"""Make a program from a seed. It may not be a valid one: running it on PyTorch tells."""

import ast
import itertools
import random
import textwrap
from dataclasses import dataclass

from benchmarks.programs import pieces

_FRAMEWORK_NAMES = {"torch", "F", "nn"}


@dataclass
class _Variable:
    #: How `main` reaches it.
    path: str
    rank: int


def generate(seed: int, with_training: bool | None = None) -> dict[str, str]:
    """The text of each file. The program is main.py."""
    return _Writer(random.Random(seed)).program(with_training)


class _Writer:
    def __init__(self, chance: random.Random) -> None:
        self.chance = chance
        self.numbers = itertools.count()
        self.files = {"main": [pieces.PRELUDE], "tools": [pieces.TOOLS], "plain": [pieces.PLAIN]}
        self.body = ["bag, box = {}, types.SimpleNamespace()"]
        self.variables: list[_Variable] = []
        self.has_gain = False

    def program(self, with_training: bool | None) -> dict[str, str]:
        trains = self.chance.random() < 0.4 if with_training is None else with_training
        self._new_base()
        for _ in range(self.chance.randint(2, 4) if trains else self.chance.randint(5, 10)):
            self.chance.choices([self._new_base, self._alias, self._copy, self._write], [1, 4, 2, 5])[0]()
        if self.has_gain:
            terms = (f"({variable.path} * {place + 1}).double().sum()" for place, variable in enumerate(self.variables))
            self.body += [f"total = gain * 0 + {' + '.join(terms)}", self._run("total.backward()", total="total")]
            self.body.append("show('gradient', gain.grad)")
        if trains:
            self._training()
        self.body += [f"show('v{place}', {variable.path})" for place, variable in enumerate(self.variables)]
        lines = "\n".join(self.body)
        is_script = self.chance.random() < 0.3
        self.files["main"].append(lines if is_script else f"def main():\n{_indented(lines)}\n\n\nmain()")
        return {f"{name}.py": "\n\n".join(part.rstrip() + "\n" for part in parts) for name, parts in self.files.items()}

    def _name(self, start: str) -> str:
        return f"{start}{next(self.numbers)}"

    def _keep(self, value: str, rank: int) -> None:
        """Put a new tensor under a name, or where its kind is harder to see."""
        name = self._name("t")
        store, path = self.chance.choice(
            [
                *[(f"{name} = {value}", name)] * 4,
                (f"bag['{name}'] = {value}", f"bag['{name}']"),
                (f"{name} = {{'held': [{value}]}}", f"{name}['held'][0]"),
                (f"box.{name} = {value}", f"box.{name}"),
                (f"setattr(box, '{name}', {value})", f"getattr(box, '{name}')"),
                (f"{name} = plain.Box({value})", f"{name}.held"),
            ]
        )
        self.body.append(store)
        self.variables.append(_Variable(path, rank))

    def _define(self, text: str) -> str:
        """Put a definition into one of the files. Gives what goes before its name in `main`."""
        needs_framework = any(getattr(node, "id", "") in _FRAMEWORK_NAMES for node in ast.walk(ast.parse(text)))
        file = self.chance.choice(["main", "tools"] if needs_framework else ["main", "tools", "plain", "plain"])
        self.files[file].append(text)
        return "" if file == "main" else f"{file}."

    def _call(self, body: str, arguments: dict[str, str]) -> str:
        """The call of a new function or method."""
        name, given = self._name("f"), ", ".join(arguments.values())
        if self.chance.random() < 0.2:
            method = f"def run{name}(self, {', '.join(arguments)}):\n{_indented(body)}"
            home = self._define(f"class {name.upper()}:\n{_indented(method)}")
            return f"{home}{name.upper()}().run{name}({given})"
        home = self._define(f"def {name}({', '.join(arguments)}):\n{_indented(body)}")
        ways = [f"{home}{name}"] * 4 + [f"{{'job': {home}{name}}}['job']"]
        ways += [f"getattr({home[:-1]}, '{name}')"] if home else []
        return f"{self.chance.choice(ways)}({given})"

    def _run(self, statements: str, **arguments: str) -> str:
        """The statements, in place or in a function."""
        used = _used(statements, arguments)
        is_assigned = any(type(node) is ast.AugAssign for node in ast.walk(ast.parse(statements)))
        if self.chance.random() < 0.5 or (is_assigned and arguments.get("x", "").endswith(")")):
            return self._call(statements, used)
        return _substituted(statements, used)

    def _value(self, expression: str, **arguments: str) -> str:
        used = _used(expression, arguments)
        return (
            self._call(f"return {expression}", used) if self.chance.random() < 0.4 else _substituted(expression, used)
        )

    def _gain(self) -> None:
        if not self.has_gain:
            self.has_gain = True
            ways = ["torch.tensor(1.5, requires_grad=True)", "torch.tensor(1.5).requires_grad_()"]
            ways += ["nn.Parameter(torch.tensor(1.5))", "torch.tensor(1.5)\ngain.requires_grad = True"]
            self.body.insert(0, f"gain = {self.chance.choice(ways)}")

    def _operand(self) -> str:
        kind = self.chance.choices(["number", "scalar", "gain"], [5, 2, 2])[0]
        if kind == "gain":
            self._gain()
            return "(gain * 2)"
        operand = self.chance.choice(pieces.NUMBERS if kind == "number" else pieces.SCALARS)
        return self._call(f"return {operand}", {}) if self.chance.random() < 0.3 else operand

    def _new_base(self) -> None:
        base = self.chance.choice(pieces.BASES).format(n=next(self.numbers))
        if "gain" in base:
            self._gain()
        self._keep(base, 2)

    def _pick(self, choices: list[pieces.Derived]) -> tuple[_Variable, pieces.Derived]:
        variable = self.chance.choice(self.variables)
        return variable, self.chance.choice([piece for piece in choices if piece.needs <= variable.rank])

    def _alias(self) -> None:
        variable, piece = self._pick(pieces.ALIASES)
        self._keep(self._value(piece.text, x=variable.path), variable.rank + piece.adds)

    def _copy(self) -> None:
        variable, piece = self._pick(pieces.COPIES)
        operand = self._operand() if "y" in _names(piece.text) else ""
        self._keep(self._value(piece.text, x=variable.path, y=operand), variable.rank + piece.adds)

    def _write(self) -> None:
        variable, piece = self._pick(pieces.WRITES)
        operand = self._operand() if "y" in _names(piece.text) else ""
        self.body.append(self._run(piece.text, x=variable.path, y=operand))

    def _training(self) -> None:
        chance, names = self.chance, {name: name for name in ("model", "optimizer", "average", "loss", "x")}
        self.body += ["model = network()", "average = copy.deepcopy(model)", "x = grid(0)"]
        optimizer = chance.choice(pieces.OPTIMIZERS)
        if chance.random() < 0.3:
            name = self._name("Optimizer")
            optimizer = f"{self._define(chance.choice(pieces.OWN_OPTIMIZERS).format(name=name))}{name}({optimizer})"
        self.body.append(f"optimizer = {optimizer}")

        is_usual = chance.random() < 0.6
        step = ["optimizer.zero_grad()" if is_usual else self._run(chance.choice(pieces.ZEROINGS), **names)]
        batch = self._call(pieces.ATTACK, {"model": "model", "x": "x"}) if chance.random() < 0.15 else "x"
        weight = chance.choice(pieces.NUMBERS)
        weight = self._call(f"return {weight}", {}) if chance.random() < 0.5 else weight
        step.append(f"loss = {self._value(chance.choice(pieces.LOSSES), model='model', x=batch, y=weight)}")
        step.append("loss.backward()" if chance.random() < 0.7 else self._run("loss.backward()", **names))
        if chance.random() < 0.3:
            step.append(self._run(chance.choice(pieces.BETWEEN), **names))
        step.append("optimizer.step()" if is_usual else self._run(chance.choice(pieces.UPDATES), **names))
        if chance.random() < 0.6:
            step.append(self._run(chance.choice(pieces.AVERAGES), **names))
        step.append("show('loss', loss)")
        self.body.append(f"for _ in range(3):\n{_indented(chr(10).join(step))}")
        self.body.append("for p in [*model.parameters(), *average.parameters()]:\n    show('weight', p)")


def _indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def _names(text: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Name)}


def _used(text: str, arguments: dict[str, str]) -> dict[str, str]:
    return {name: value for name, value in arguments.items() if name in _names(text)}


def _substituted(text: str, arguments: dict[str, str]) -> str:
    class Substitution(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return ast.parse(arguments[node.id], mode="eval").body if node.id in arguments else node

    return ast.unparse(Substitution().visit(ast.parse(text)))
