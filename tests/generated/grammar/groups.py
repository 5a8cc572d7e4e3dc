"""Shared arrays with barriers, and subgroup operations."""

from ..tree import (
    BOOL,
    ENCLOSURE,
    INDEX,
    INT,
    STATEMENT,
    UNIFORM,
    collective,
    family,
    number,
    read_type,
    spelled,
    stored_type,
    view,
)
from ..writer import rule
from .atomics import any_operation, atomic_call
from .indices import group_size, linear_local_id
from .memory import own_element
from .variables import observed_block

LARGEST_GROUP = 48


def _shared_array(w, dtype):
    if w.is_sycl and w.chance(0.6):
        return w.parameter("accessor", "accessor", dtype)
    return w.define(f"shared_{dtype}", f"lp.shared.array({LARGEST_GROUP}, {spelled(dtype)})")


def _barrier(w):
    if not w.is_sycl:
        return w.choice(["lp.barrier()", "lp.syncthreads()"])
    return f"lp.group_barrier(item.get_group(){w.choice(['', '', ', lp.MemoryScope.DEVICE'])})"


@rule("statement", 25, "barriers", writes=True)
def exchange(s, sort):
    """Each work-item fills its slot, then all may update slots atomically, and then all may read any slot."""
    if not s.is_uniform or s.shared:
        return None
    w = s.writer
    dtype, operation = any_operation(w) if "atomics" in w.features else (w.choice(w.dtypes), None)
    array, barrier = _shared_array(w, dtype), _barrier(w)
    value = f"np.{dtype}({{0}} % 8)" if operation else "{0}"
    lines = [f"{array}[{linear_local_id(w)}] = {value}"]
    parts = [s.make(INT if operation else number(read_type(dtype)))]
    for access in ["own"] * (not operation and w.chance(0.4)) + [operation] * bool(operation) + ["read"]:
        lines += [barrier] * (access != "own") + [f"{{{len(parts)}}}"]
        parts.append(observed_block(s.inner(shared=(array, dtype, access), breaks=None, returns=None), 2))
    return s.node(ENCLOSURE, "\n".join([*lines, barrier]), *parts)


def _open_array(s, *accesses):
    return s.shared[:2] if s.shared and s.shared[2] in accesses else (None, None)


@rule("number", 30, "barriers", leaf=True)
def shared_element(s, sort):
    array, dtype = _open_array(s, "read")
    if not array or read_type(dtype) != sort.dtype:
        return None
    t, size = linear_local_id(s.writer), group_size(s.writer)
    return s.writer.choice([f"{array}[{size} - 1 - {t}]", f"{array}[0]", (f"{array}[({t} + {{0}}) % {size}]", INDEX)])


@rule("statement", 15, "barriers", leaf=True)
def read_neighbour(s, sort):
    array, dtype = _open_array(s, "read")
    if not array:
        return None
    value = s.node(number(read_type(dtype)), f"{array}[{{0}} % {group_size(s.writer)}]", INDEX)
    existing = [each.name for each in s.variables if each.sort == value.sort and each.is_assignable]
    return f"{s.writer.choice(existing) if existing else s.declare(value.sort)} = {{0}}", value


@rule("statement", 5, "barriers", "views", leaf=True)
def shared_view(s, sort):
    array, dtype = _open_array(s, "read", "own")
    if not array:
        return None
    t, is_own = linear_local_id(s.writer), s.shared[2] == "own"
    name = s.declare(view(dtype, "shared", is_own))
    return f"{name} = {array}[{t} : {t} + 1]" if is_own else f"{name} = {array}[: {group_size(s.writer)}]"


@rule("place", 30, "barriers", leaf=True)
def own_slot(s, sort):
    array, dtype = _open_array(s, "own")
    return f"{array}[{linear_local_id(s.writer)}]" if dtype == sort.dtype else None


@rule("statement", 40, "barriers", "atomics", leaf=True, writes=True)
def shared_atomic(s, sort):
    if not s.shared or s.shared[2] in ("own", "read"):
        return None
    array, dtype, operation = s.shared
    return *atomic_call(s, array, f"{{1}} % {group_size(s.writer)}", dtype, operation), INDEX


@rule("position", 2, "subgroups", leaf=True)
def lane(s, sort):
    return f"lp.subgroup.{s.writer.choice(['lane', 'lane', 'id'])}()"


@rule("collective", 8, leaf=True)
def combination(s, sort):
    w, name = s.writer, sort.dtype
    if name == "bool":
        return w.choice([("lp.subgroup.any({0})", BOOL), ("lp.subgroup.all({0})", BOOL), "lp.subgroup.elect()"])
    scan = w.choice(["", "", "inclusive_", "exclusive_"])
    if family(name) == "float":
        # The order in which lanes are combined is open, so the floats are small whole numbers.
        whole = w.choice([(f"np.{name}({{0}} % 8)", INT), ("np.floor(np.fmin(abs({0}), 9))", number(name))])
        return f"lp.subgroup.{scan}{w.choice(['sum', 'sum', 'min', 'max'])}({whole[0]})", whole[1]
    return f"lp.subgroup.{scan}{w.choice(['sum', 'sum', 'sum', 'min', 'max', 'prod'])}({{0}})", number(name)


@rule("collective", 3, leaf=True)
def ballot(s, sort):
    forms = ["lp.subgroup.ballot_count({0})", "int(lp.subgroup.ballot({0})[0])"]
    return (s.writer.choice(forms), BOOL) if sort.dtype == "int" else None


@rule("collective", 2, leaf=True)
def match(s, sort):
    """The bits of a NaN are open, so the values are whole numbers."""
    kind = s.writer.choice(["int", "np.uint32", "np.float32", "bool"])
    return (f"int(lp.subgroup.match_any({kind}({{0}} % 3))[0])", INT) if sort.dtype == "int" else None


@rule("statement", 10, "subgroups", leaf=True, writes=True)
def exchange_in_subgroup(s, sort):
    """Each lane fills its slot, and reads that of its subgroup's first lane."""
    if not s.is_uniform or s.shared or not s.allows_subgroups:
        return None
    w, value = s.writer, s.make(INT)
    array, slot = w.define("lane_slots", f"lp.shared.array({LARGEST_GROUP}, np.int64)"), linear_local_id(w)
    read = f"{s.declare(INT)} = {array}[{slot} - lp.subgroup.lane()]"
    return f"{array}[{slot}] = {{0}}\nlp.subgroup.barrier()\n{read}\nlp.subgroup.barrier()", value


@rule("collective", 2, leaf=True)
def first_lane(s, sort):
    return "lp.subgroup.broadcast_first({0})", number(sort.dtype)


@rule("collective", 5, leaf=True)
def shuffle(s, sort):
    """The value of a lane that exists but takes no part is undefined, so shuffles are in uniform control flow."""
    if not s.is_uniform:
        return None
    name = s.writer.choice(["shuffle", "broadcast", "shuffle_xor", "shuffle_up", "shuffle_down"])
    return f"lp.subgroup.{name}({{0}}, {{1}} % 6)", number(sort.dtype), INDEX if name == "shuffle" else UNIFORM


@rule("statement", 25, "subgroups", leaf=True)
def subgroup_statement(s, sort):
    """A statement has one subgroup operation at most, since the simulator orders them by their place in the text."""
    if not s.allows_subgroups:
        return None
    w = s.writer
    name = w.choice([each for each in w.types if family(each) != "complex" and not each.endswith(("8", "16"))])
    value, operator = s.make(collective(name)), "^" if name == "bool" else "+"
    existing = [each.name for each in s.variables if each.sort == number(name) and each.is_assignable]
    if existing and w.chance(0.6):
        return f"{w.choice(existing)} {w.choice([operator, operator, ''])}= {{0}}", value
    if s.is_guarded and not s.only_reads and w.chance(0.7):
        return f"{own_element(s, stored_type(name))} {operator if read_type(name) == name else ''}= {{0}}", value
    return s.node(STATEMENT, s.declare(number(name)) + " = {0}", value)
