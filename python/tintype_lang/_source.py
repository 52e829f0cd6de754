"""Reads names and places from the user's code, for messages, loop nests and schedules."""

import dis
import functools
import inspect
import sys
from bisect import bisect_right
from collections.abc import Callable
from types import CodeType

_STORES = ("STORE_FAST", "STORE_DEREF", "STORE_NAME", "STORE_GLOBAL")
# Python 3.11 may be at the first of these while it calls.
_PARTS_OF_A_CALL = ("PRECALL", "CALL")


def site() -> tuple[str, int, int, str]:
    """The file, line and column of the user's current call, and the variable or function that gets its result."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    offsets, instructions = _instructions(frame.f_code)
    position = bisect_right(offsets, frame.f_lasti) - 1
    if tuple(each.opname for each in instructions[position : position + 2]) == _PARTS_OF_A_CALL:
        position += 1
    span = instructions[position].positions
    column = ((span and span.col_offset) or 0) + 1
    return frame.f_code.co_filename, frame.f_lineno or 0, column, _destination(frame.f_code, position)


def _destination(code: CodeType, position: int) -> str:
    """Follows the result of the call at `position` on the stack, as in `a, b = f(), g()`, until something takes it."""
    function = next((part for part in reversed(code.co_qualname.split(".")) if part.isidentifier()), "stage")
    above = 0
    for each in _instructions(code)[1][position + 1 :]:
        # Python 3.13 joins a store and the next instruction.
        names = each.argval if isinstance(each.argval, tuple) else (each.argval,)
        if each.opname.startswith(_STORES) and above < each.opname.count("STORE"):
            return str(names[above])
        if each.opname == "RETURN_VALUE" and above == 0:
            return function
        if each.opname in ("LOAD_ATTR", "LOAD_METHOD") and above == 0:
            break
        if each.opname == "SWAP":
            above = {0: each.argval - 1, each.argval - 1: 0}.get(above, above)
        above += dis.stack_effect(each.opcode, each.arg)
        if above < 0 or "JUMP" in each.opname:
            break
    return f"{function}_part"


@functools.lru_cache(maxsize=256)
def _instructions(code: CodeType) -> tuple[list[int], list[dis.Instruction]]:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    return [each.offset for each in instructions], instructions


def own_name(function: Callable[..., object]) -> str | None:
    """None for a lambda."""
    name: str = getattr(function, "__name__", "")
    return name if name.isidentifier() else None


def required_parameters(function: Callable[..., object]) -> tuple[list[str], bool]:
    """Those without a default, and whether it also takes `*args`."""
    parameters = inspect.signature(function).parameters.values()
    required = [
        each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD and each.default is each.empty
    ]
    return required, any(each.kind == each.VAR_POSITIONAL for each in parameters)


def index_names(function: Callable[..., object], ndim: int | None, skipped: int = 0) -> list[str]:
    """A name for each index that a definition takes, after the first `skipped` parameters."""
    required, takes_more = required_parameters(function)
    names = required[skipped:]
    if not takes_more:
        return names
    if ndim is None:
        raise TypeError("a definition that takes `*args` does not show its number of axes; give `shape=` or `ndim=`")
    return names + [f"axis{axis}" for axis in range(len(names), ndim)]
