"""Find the training steps of a file, and which of them can be written with `value_and_grad`."""

from dataclasses import dataclass

import libcst as cst

from transform.rulebook.structural import Member
from transform.source.analysis.result import Analysis
from transform.source.analysis.training.history import History, names_bound, names_read
from transform.source.analysis.values.kinds import MODULE, OPEN, PARAMETER, TENSORS
from transform.syntax.nodes import path_of
from transform.syntax.tree import Index, Node, descendants

_NEVER_MOVED = (
    cst.Return, cst.Yield, cst.Await, cst.Break, cst.Continue, cst.Global, cst.Nonlocal, cst.Del, cst.Import,
    cst.ImportFrom, cst.FunctionDef, cst.ClassDef, cst.NamedExpr, cst.Try, cst.For, cst.While, cst.AnnAssign,
)  # fmt: skip


@dataclass
class Step:
    """Zeroing, a forward pass, `loss.backward()` and `optimizer.step()`, in one block."""

    block: cst.IndentedBlock | cst.Module
    forward: list[Node]
    zeroing: Node
    backward: Node
    #: The call in that line.
    differentiation: Node
    update: Node
    loss: str
    optimizer: cst.BaseExpression
    inputs: list[str]
    #: What the forward pass computes, besides the loss, that is read outside it.
    outputs: list[str]


def liftable_steps(index: Index, analysis: Analysis, history: History) -> list[Step]:
    """All of the file's steps, or none: a step on the tape may count on the gradients that another left."""
    calls = analysis.uses_with("differentiates")
    reads_gradients = analysis.uses_with("reads_gradients", "clips")
    if reads_gradients or any(Member.STEP in info.members and not info.layer for info in analysis.classes.values()):
        return []
    steps = [_Finder(index, analysis, history).step(call, alone=len(calls) == 1) for call in calls]
    optimizers = {path_of(step.optimizer) for step in steps if step}
    if len(_places_of_optimizers(index, analysis)) > len(optimizers):
        return []  # another one may step on the same gradients
    blocks = {step.block for step in steps if step}
    return [step for step in steps if step] if all(steps) and len(blocks) == len(steps) else []


def _places_of_optimizers(index: Index, analysis: Analysis) -> set[object]:
    """What the file's optimisers are assigned to. Branches that choose among several share one."""
    places: set[object] = set()
    for built in analysis.uses_with("optimizes"):
        if type(built) is cst.Call and not analysis.uses[built].member:
            statement = index.enclosing(built, cst.Assign)
            is_single = statement and not isinstance(statement.value, cst.List | cst.Tuple | cst.Dict)
            places.add(path_of(statement.targets[0].target) if statement and is_single else built)
    return places


def _method_call(statement: Node, name: str) -> cst.Call | None:
    """The call, if the statement is just `something.name(...)`."""
    match statement:
        case cst.SimpleStatementLine(body=[cst.Expr(value=cst.Call(func=cst.Attribute() as method) as call)]):
            return call if method.attr.value == name and path_of(method.value) else None
    return None


def _receiver(call: cst.Call) -> cst.BaseExpression:
    return cst.ensure_type(call.func, cst.Attribute).value


@dataclass
class _Finder:
    index: Index
    analysis: Analysis
    history: History

    def step(self, call: Node, alone: bool) -> Step | None:
        index = self.index
        line = index.parent.get(index.parent[call])
        block = index.parent.get(line) if line else None
        if not (
            line and _method_call(line, Member.BACKWARD) is call and isinstance(block, cst.IndentedBlock | cst.Module)
        ):
            return None
        assert isinstance(call, cst.Call)
        loss, body = _receiver(call), list[Node](block.body)
        place = body.index(line)
        update = next((statement for statement in body[place:] if _method_call(statement, Member.STEP)), None)
        if call.args or type(loss) is not cst.Name or not update or type(index.parent.get(block)) is cst.ClassDef:
            return None
        stepping = _method_call(update, Member.STEP)
        assert stepping
        optimizer = _receiver(stepping)
        zeroing = self._zeroing(body, place, body.index(update), optimizer, alone)
        if stepping.args or not zeroing or not all(map(self._is_bystander, body[place + 1 : body.index(update)])):
            return None
        forward = self._forward([statement for statement in body[:place] if statement is not zeroing], loss.value)
        if not forward:
            return None
        bound = {name for statement in forward for name in names_bound(statement, index)}
        inputs = self._inputs(forward, bound)
        if inputs is None:
            return None
        outputs = self._outputs(forward, bound - {loss.value})
        if not {loss.value, *outputs} <= self._surely_bound(forward) | set(inputs):
            return None
        return Step(block, forward, zeroing, line, call, update, loss.value, optimizer, inputs, outputs)

    def _zeroing(self, body: list[Node], backward: int, update: int, optimizer: Node, alone: bool) -> Node | None:
        """The one statement that makes sure that no gradient is left from before."""
        found = [
            (place, call) for place, statement in enumerate(body) if (call := _method_call(statement, Member.ZERO_GRAD))
        ]
        if len(found) != 1 or found[0][1].args:
            return None
        place, call = found[0]
        is_usual = place < backward and path_of(_receiver(call)) == path_of(optimizer)
        return body[place] if is_usual or (alone and not backward < place < update) else None

    def _is_bystander(self, statement: Node) -> bool:
        """Whether a statement between `backward` and `step` surely leaves the gradients alone, and runs to its end."""
        for part in descendants(statement):
            if type(part) in (cst.Break, cst.Continue, cst.Return):
                return False
            if type(part) is cst.Call and part not in self.analysis.pure_calls:
                callee = self.analysis.value(part.func).symbol
                if callee != "builtins.print" and not (path_of(part.func) or "").endswith(".append"):
                    return False
        return True

    def _forward(self, before: list[Node], loss: str) -> list[Node]:
        """The statements from the first that brings a gradient to the loss."""
        wanted, start = {loss}, None
        for place in reversed(range(len(before))):
            statement = before[place]
            if names_bound(statement, self.index) & wanted:
                if self.history.may_have(statement):
                    start = place
                wanted |= names_read(statement, self.index)
        forward = before[start:] if start is not None else []
        parts = [part for statement in forward for part in descendants(statement)]
        if any(type(part) in _NEVER_MOVED or path_of(part) in ("super", "locals") for part in parts):
            return []
        return forward

    def _inputs(self, forward: list[Node], bound: set[str]) -> list[str] | None:
        """The names to pass in, or None if one may bring a gradient from outside, which `value_and_grad` would drop."""
        inputs: dict[str, None] = {}
        for place, statement in enumerate(forward):
            own = self._surely_bound(forward[:place])
            inner = names_bound(statement, self.index) if not isinstance(statement, cst.SimpleStatementLine) else set()
            for node in reversed(list(descendants(statement))):
                if type(node) is cst.Attribute and self._is_saved_tensor(node):
                    return None
                if type(node) is not cst.Name or not self.analysis.is_evaluated(node) or node.value in own:
                    continue
                if self.index.is_target(node) and type(self.index.parent[node]) is not cst.AugAssign:
                    continue
                if node.value in inner and self._is_first_bound_inside(statement, node.value):
                    continue
                value = self.analysis.value(node)
                if not self._is_called(node) and not value.surely(MODULE) and self._brings_gradient(node):
                    return None
                if node.value in bound or (self._changes_in_loop(node) and value.kinds & (TENSORS | OPEN)):
                    inputs[node.value] = None
        return list(inputs)

    def _brings_gradient(self, node: cst.Name) -> bool:
        is_owner = type(self.index.parent[node]) is cst.Attribute and not self.analysis.value(node).kinds & TENSORS
        return not is_owner and self.history.may_have(node) and not self.analysis.value(node).surely(PARAMETER)

    def _is_saved_tensor(self, node: cst.Attribute) -> bool:
        """An attribute that is read as data, and may hold a result of an earlier forward pass."""
        value, parent = self.analysis.value(node), self.index.parent[node]
        if (
            self._is_called(node)
            or type(parent) is cst.Attribute
            or self.index.is_target(node)
            or node in self.analysis.uses
        ):
            return False
        return not value.surely(PARAMETER) and self.history.may_have(node)

    def _is_called(self, node: Node) -> bool:
        return getattr(self.index.parent[node], "func", None) is node

    def _is_first_bound_inside(self, statement: Node, name: str) -> bool:
        """Whether a `with` block binds the name before it reads it."""
        lines = statement.body.body if isinstance(statement, cst.With) else ()
        first = next(
            (line for line in lines if name in names_read(line, self.index) | names_bound(line, self.index)), None
        )
        return first is not None and name not in names_read(first, self.index) and name in self._surely_bound([first])

    def _changes_in_loop(self, node: cst.Name) -> bool:
        loop = outermost_loop(node, self.index)
        return loop is not None and not self._is_called(node) and node.value in names_bound(loop, self.index)

    def _surely_bound(self, statements: list[Node]) -> set[str]:
        found: set[str] = set()
        for statement in statements:
            match statement:
                case cst.SimpleStatementLine() | cst.Assign():
                    found |= names_bound(statement, self.index)
                case cst.With(body=block) | cst.Else(body=block):
                    found |= self._surely_bound(list(block.body))
                case cst.If(body=block, orelse=other) if other:
                    found |= self._surely_bound(list(block.body)) & self._surely_bound([other])
        return found

    def _outputs(self, forward: list[Node], bound: set[str]) -> list[str]:
        inside = {part for statement in forward for part in descendants(statement)}
        scope = self.history.scope_of(forward[0]) or self.index.root
        reads = (n for n in descendants(scope) if type(n) is cst.Name and n.value in bound and n not in inside)
        used = {
            name.value
            for name in reads
            if self.analysis.is_evaluated(name) and not self._is_local_elsewhere(name, scope)
        }
        in_order = (name for statement in forward for name in sorted(names_bound(statement, self.index)))
        carried = {name for statement in forward for name in names_read(statement, self.index)} - self._fresh(forward)
        return [name for name in dict.fromkeys(in_order) if name in bound and name in used | carried]

    def _fresh(self, forward: list[Node]) -> set[str]:
        """Names that each round binds before it reads them, within the loop's body."""
        seen: set[str] = set()
        fresh: set[str] = set()
        loop = self.index.enclosing(forward[0], cst.For)
        for statement in forward:
            reads = names_read(statement, self.index)
            seen |= {name for name in reads if not self._is_first_bound_inside(statement, name)}
            fresh |= self._surely_bound([statement]) - seen
        return fresh | (names_bound(loop.target, self.index) if loop else set())

    def _is_local_elsewhere(self, name: cst.Name, scope: Node) -> bool:
        function = self.history.scope_of(name)
        if function is None or function is scope:
            return False
        parameters = {part.name.value for part in descendants(function.params) if type(part) is cst.Param}
        return name.value in parameters | names_bound(function.body, self.index)


def outermost_loop(node: Node, index: Index) -> Node | None:
    loop = None
    for ancestor in index.ancestors(node):
        if type(ancestor) in (cst.FunctionDef, cst.ClassDef):
            break
        loop = ancestor if type(ancestor) in (cst.For, cst.While) else loop
    return loop
