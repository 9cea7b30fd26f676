"""Which operator made each allocation, from the tree of events of PyTorch's profiler.

Allocations are leaves of that tree, and modules add ranges to it. A backward node finds its forward
operator by sequence number. A block's shape is that of the first later operand at its address.
"""

from __future__ import annotations

from collections import defaultdict, deque
from operator import attrgetter
from typing import Any, NamedTuple

from ophunt import private

MODULE_MARK = "@"  # starts the name of a module's range; its number follows
_BACKWARD_NODE = "autograd::engine::evaluate_function: "
# Ranges of torch.compile, the profiler and collectives, which are not the program's functions.
_NOT_FUNCTIONS = (
    "Torch",
    "profiler::",
    "record_param_comms",
    "CompiledFunction",
    "AOTDispatcher",
    "Pregraph",
    "## ",
    "triton_",
)
FAILED = -1  # in place of an address


class Call:
    """One call of an outermost operator, or of a backward node."""

    __slots__ = ("op", "module", "custom_function", "forward", "line")

    def __init__(self, op: str, module: int, custom_function: str, forward: Call | None) -> None:
        self.op = op
        self.module = module
        self.custom_function = custom_function
        self.forward = forward
        self.line: tuple[int, int] | None = None  # the user's, once an allocation has shown it


class Request:
    __slots__ = ("call", "operand", "freed_in_call")

    def __init__(self, call: Call) -> None:
        self.call = call
        self.operand: tuple[tuple[int, ...], object] | None = None  # shape and dtype
        self.freed_in_call = False


class _Scope(NamedTuple):
    module: int = 0
    custom_function: str = ""
    call: Call | None = None
    in_operator: bool = False


class Profile:
    """The requests of one stretch of the run: for each address, in order."""

    def __init__(self, events: list[Any]) -> None:
        self._requests: dict[int, deque[Request]] = defaultdict(deque)
        self._live: dict[int, Request] = {}
        self._shapeless: dict[int, Request] = {}
        self._forward: dict[int, Call] = {}
        self.forward_calls: list[Call] = []
        self._visit(sorted(events, key=attrgetter("start_time_ns")), _Scope())

    def take(self, address: int) -> Request | None:
        """The last request at this address that has not been taken."""
        waiting = self._requests.get(address)
        return waiting.pop() if waiting else None

    def _visit(self, events: list[Any], scope: _Scope) -> None:
        for event in events:
            tag = event.tag
            if tag == private.OPERATOR_EVENT:
                inner = scope if scope.in_operator else self._enter(event, scope)
                self._visit(event.children, inner)
            elif tag == private.ALLOCATION_EVENT:
                self._note_allocation(event.extra_fields, scope)
            elif event.name == private.FAILURE_EVENT_NAME:
                self._requests[FAILED].append(self._request(scope))

    def _enter(self, event: Any, scope: _Scope) -> _Scope:
        name = event.name
        if name.startswith(MODULE_MARK):
            # In a backward pass this is a recomputation, whose operators are calls of their own.
            return _Scope(int(name[1:]), scope.custom_function)
        if name.startswith(_BACKWARD_NODE):
            forward = self._forward.get(event.extra_fields.sequence_number)
            module = forward.module if forward else scope.module
            node = name[len(_BACKWARD_NODE) :].rpartition("::")[2]
            return _Scope(module, call=Call(node, module, "", forward))
        if name.startswith(_NOT_FUNCTIONS):
            return scope
        fields = event.extra_fields
        if self._shapeless:
            self._note_operands(fields.inputs)
        is_operator = "::" in name
        if scope.call:
            return scope._replace(in_operator=is_operator and name.startswith("aten::"))
        custom_function = scope.custom_function if is_operator else name
        call = Call(name.rpartition("::")[2], scope.module, custom_function, None)
        self.forward_calls.append(call)
        self._note_sequence(event, call)
        return _Scope(scope.module, custom_function, call if is_operator else None, is_operator)

    def _note_sequence(self, event: Any, call: Call) -> None:
        """A composite operator makes a node for each of its parts."""
        number = event.extra_fields.sequence_number
        if number >= 0:
            self._forward[number] = call
            for child in event.children:
                if child.tag == private.OPERATOR_EVENT:
                    self._note_sequence(child, call)

    def _note_operands(self, inputs: list[Any]) -> None:
        for operand in inputs:
            if type(operand) is list:
                self._note_operands(operand)
            elif type(operand) is private.Operand and (
                request := self._shapeless.pop(operand.storage_data_ptr, None)
            ):
                request.operand = tuple(operand.sizes), operand.dtype

    def _request(self, scope: _Scope) -> Request:
        return Request(scope.call or Call("", scope.module, scope.custom_function, None))

    def _note_allocation(self, fields: Any, scope: _Scope) -> None:
        address = fields.ptr
        if fields.alloc_size < 0:
            self._shapeless.pop(address, None)
            if request := self._live.pop(address, None):
                request.freed_in_call = request.call is scope.call
        elif fields.device.type == "cuda":
            request = self._live[address] = self._shapeless[address] = self._request(scope)
            self._requests[address].append(request)
