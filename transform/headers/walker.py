"""Reads the functions and public methods that C++ headers declare, with libclang."""

import ctypes
import shutil
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, takewhile
from pathlib import Path
from typing import Any

from clang import cindex
from clang.cindex import AccessSpecifier, AvailabilityKind, CursorKind, TypeKind

from transform.common.errors import MindportError

_SHOWN_ERRORS = 10


@dataclass(frozen=True)
class CppType:
    spelling: str
    #: Its qualified names, from the alias that the author wrote to the type behind it. A pointer is named "*".
    names: tuple[str, ...]
    #: Template arguments, or what a pointer points to.
    arguments: tuple["CppType", ...] = ()
    is_enum: bool = False


@dataclass(frozen=True)
class CppParameter:
    name: str
    type: CppType
    #: The default's tokens.
    default: tuple[str, ...] | None = None
    #: The default's value, where the compiler can work it out.
    constant: int | float | None = None


@dataclass(frozen=True)
class Declaration:
    namespaces: tuple[str, ...]
    classes: tuple[str, ...]
    name: str
    parameters: tuple[CppParameter, ...]
    returns: CppType
    has_receiver: bool
    is_constructor: bool
    is_variadic: bool
    #: The declaration as written, if this one has been renamed.
    source: str = ""

    @property
    def scope(self) -> tuple[str, ...]:
        return self.namespaces + self.classes

    def __str__(self) -> str:
        parts = [
            f"{p.type.spelling} {p.name}".rstrip() + (f" = {''.join(p.default)}" if p.default else "")
            for p in self.parameters
        ]
        call = f"{'::'.join((*self.scope, self.name))}({', '.join(parts + ['...'] * self.is_variadic)})"
        return call if self.is_constructor else f"{self.returns.spelling} {call}"


def read_header(header: Path, flags: Sequence[str], wanted: Callable[[Path], bool] | None = None) -> list[Declaration]:
    """What `header` declares, or what the files that `wanted` accepts do, among those that it includes."""
    if not header.is_file():
        raise MindportError(f"{header}: no such file")
    arguments = ["-x", "c++", "-std=c++17", "-Wno-everything", *flags, *_compiler_includes()]
    try:
        unit = cindex.Index.create().parse(
            str(header), arguments, options=cindex.TranslationUnit.PARSE_SKIP_FUNCTION_BODIES
        )
    except (cindex.TranslationUnitLoadError, UnicodeError) as error:
        raise MindportError(f"{header}: clang could not start with the options {' '.join(flags)}") from error
    try:
        # After an error clang goes on, and calls every type that it unseen_writes `int`.
        errors = [found.format() for found in unit.diagnostics if found.severity >= cindex.Diagnostic.Error]
        if errors:
            raise MindportError("\n".join([f"{header}: clang reports errors:", *errors[:_SHOWN_ERRORS]]))
        return list(_Walk(wanted or header.samefile).declarations(unit.cursor, (), ()))
    except UnicodeError as error:
        raise MindportError(f"{header}: holds text that is not UTF-8") from error


@cache
def _compiler_includes() -> tuple[str, ...]:
    """The libclang wheel has no stddef.h, so borrow the directory of an installed compiler."""
    for compiler in filter(None, map(shutil.which, ("g++", "gcc", "clang++"))):
        answer = subprocess.run([compiler, "-print-file-name=include"], capture_output=True, text=True, check=False)
        if Path(folder := answer.stdout.strip(), "stddef.h").is_file():
            return ("-isystem", folder)
    return ()


class _Walk:
    def __init__(self, wanted: Callable[[Path], bool]) -> None:
        self.wanted = cache(lambda name: wanted(Path(name)))
        self.seen: set[str] = set()
        self.types: dict[tuple[str, str], CppType] = {}

    def declarations(self, parent: Any, namespaces: tuple[str, ...], classes: tuple[str, ...]) -> Iterator[Declaration]:
        for cursor in parent.get_children():
            if _is(cursor, CursorKind.NAMESPACE):
                if cursor.spelling:
                    inner = () if _is_inline(cursor) else (cursor.spelling,)
                    yield from self.declarations(cursor, namespaces + inner, classes)
            elif _is(cursor, CursorKind.LINKAGE_SPEC, CursorKind.UNEXPOSED_DECL):
                yield from self.declarations(cursor, namespaces, classes)
            elif classes and cursor.access_specifier != AccessSpecifier.PUBLIC:
                continue
            elif _is(cursor, CursorKind.CLASS_DECL, CursorKind.STRUCT_DECL):
                if cursor.spelling.isidentifier() and self._in_wanted_file(cursor):
                    yield from self.declarations(cursor, namespaces, (*classes, cursor.spelling))
            elif self._is_callable(cursor, bool(classes)) and cursor.get_usr() not in self.seen:
                self.seen.add(cursor.get_usr())
                yield self._declaration(cursor, namespaces, classes)

    def _in_wanted_file(self, cursor: Any) -> bool:
        file = cursor.location.file
        return file is not None and self.wanted(file.name)

    def _is_callable(self, cursor: Any, in_class: bool) -> bool:
        # A method that is defined outside its class was already met inside it.
        kinds = (CursorKind.CXX_METHOD, CursorKind.CONSTRUCTOR) if in_class else (CursorKind.FUNCTION_DECL,)
        return (
            _is(cursor, *kinds)
            and cursor.spelling.isidentifier()
            and self._in_wanted_file(cursor)
            and cursor.availability != AvailabilityKind.NOT_AVAILABLE
            and not (cursor.is_copy_constructor() or cursor.is_move_constructor())
        )

    def _declaration(self, cursor: Any, namespaces: tuple[str, ...], classes: tuple[str, ...]) -> Declaration:
        function = cursor.type.get_canonical()
        return Declaration(
            namespaces,
            classes,
            cursor.spelling,
            tuple(map(self._parameter, cursor.get_arguments())),
            self._type(cursor.result_type),
            has_receiver=_is(cursor, CursorKind.CXX_METHOD) and not cursor.is_static_method(),
            is_constructor=_is(cursor, CursorKind.CONSTRUCTOR),
            is_variadic=_is(function, TypeKind.FUNCTIONPROTO) and function.is_function_variadic(),
        )

    def _parameter(self, cursor: Any) -> CppParameter:
        value = _library().clang_Cursor_getVarDeclInitializer(cursor)
        if value == cindex.conf.lib.clang_getNullCursor():
            return CppParameter(cursor.spelling, self._type(cursor.type))
        tokens = [token.spelling for token in cursor.get_tokens() if token.kind != cindex.TokenKind.COMMENT]
        written = tokens[tokens.index("=") + 1 :] if "=" in tokens else []
        # Where a macro wrote the declaration, the tokens run on from its definition to its use.
        depths = accumulate((token == "(") - (token == ")") for token in written)
        default = tuple(token for token, _ in takewhile(lambda pair: pair[1] >= 0, zip(written, depths, strict=True)))
        return CppParameter(cursor.spelling, self._type(cursor.type), default, _constant(value))

    def _type(self, type: Any) -> CppType:
        key = (type.spelling, type.get_canonical().spelling)
        if key not in self.types:
            self.types[key] = self._describe(type)
        return self.types[key]

    def _describe(self, type: Any) -> CppType:
        spelling, names = type.spelling, []
        while _is(type, TypeKind.LVALUEREFERENCE, TypeKind.RVALUEREFERENCE, TypeKind.ELABORATED, TypeKind.TYPEDEF):
            if _is(type, TypeKind.TYPEDEF):
                names.append(_qualified_name(type.get_declaration()))
                type = type.get_declaration().underlying_typedef_type
            else:
                type = type.get_named_type() if _is(type, TypeKind.ELABORATED) else type.get_pointee()
        type = type.get_canonical()
        if _is(type, TypeKind.POINTER):
            return CppType(spelling, (*names, "*"), (self._type(type.get_pointee()),))
        if not _is(type, TypeKind.RECORD, TypeKind.ENUM):
            return CppType(spelling, (*names, type.spelling.removeprefix("const ").removeprefix("volatile ")))
        found = map(type.get_template_argument_type, range(type.get_num_template_arguments()))
        arguments = tuple(self._type(argument) for argument in found if not _is(argument, TypeKind.INVALID))
        names.append(_qualified_name(type.get_declaration()))
        return CppType(spelling, tuple(names), arguments, _is(type, TypeKind.ENUM))


def _is(node: Any, *kinds: Any) -> bool:
    """`node.kind` raises for the kinds that clang has and its Python binding lacks, so compare numbers."""
    return any(node._kind_id == kind.value for kind in kinds)


def _is_inline(namespace: Any) -> bool:
    return bool(_library().clang_Cursor_isInlineNamespace(namespace))


def _qualified_name(cursor: Any) -> str:
    parts = []
    while cursor is not None and not _is(cursor, CursorKind.TRANSLATION_UNIT):
        if cursor.spelling and not (_is(cursor, CursorKind.NAMESPACE) and _is_inline(cursor)):
            parts.append(cursor.spelling)
        cursor = cursor.semantic_parent
    return "::".join(reversed(parts))


def _constant(expression: Any) -> int | float | None:
    library = _library()
    result = library.clang_Cursor_Evaluate(expression)
    if not result:
        return None
    whole = library.clang_EvalResult_getAsLongLong
    if library.clang_EvalResult_isUnsignedInt(result):
        whole = library.clang_EvalResult_getAsUnsigned
    read = {1: whole, 2: library.clang_EvalResult_getAsDouble}.get(library.clang_EvalResult_getKind(result))
    value: int | float | None = read(result) if read else None
    library.clang_EvalResult_dispose(result)
    return value


@cache
def _library() -> Any:
    """libclang, with the functions that its Python binding leaves out."""
    library = cindex.conf.lib
    for name, argument, result in (
        ("clang_Cursor_getVarDeclInitializer", cindex.Cursor, cindex.Cursor),
        ("clang_Cursor_isInlineNamespace", cindex.Cursor, ctypes.c_uint),
        ("clang_Cursor_Evaluate", cindex.Cursor, ctypes.c_void_p),
        ("clang_EvalResult_getKind", ctypes.c_void_p, ctypes.c_int),
        ("clang_EvalResult_isUnsignedInt", ctypes.c_void_p, ctypes.c_uint),
        ("clang_EvalResult_getAsUnsigned", ctypes.c_void_p, ctypes.c_ulonglong),
        ("clang_EvalResult_getAsLongLong", ctypes.c_void_p, ctypes.c_longlong),
        ("clang_EvalResult_getAsDouble", ctypes.c_void_p, ctypes.c_double),
        ("clang_EvalResult_dispose", ctypes.c_void_p, None),
    ):
        function = getattr(library, name)
        function.argtypes, function.restype = [argument], result
    return library
