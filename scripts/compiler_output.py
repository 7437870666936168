"""Reads what Mesa's AMD and Intel compilers print of each shader."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

# A loop with fewer multiply-adds is a reduction or a transform, not a matrix product.
FEWEST_IN_PRODUCT = 64
# The deepest slice of a product.
MOST_TURNS = 32
INTEL_REGISTERS = 128


class Kind(Enum):
    MULTIPLY_ADD = auto()
    MATRIX = auto()
    OTHER_ARITHMETIC = auto()
    LOAD = auto()
    SHARED_LOAD = auto()
    SHARED_STORE = auto()
    BARRIER = auto()
    OTHER = auto()


@dataclass
class Instruction:
    kind: Kind
    text: str


@dataclass
class Loop:
    """One turn of a product's loop, which is one slice of its sum."""

    share: float
    """Multiply-adds among the instructions that the arithmetic units run: a ceiling on its share of their peak."""
    waits: bool
    """Whether it waits for a load from memory before it has done half of its multiplying."""
    shared_loads: float | None
    """Loads from workgroup memory for every 16 matrix instructions, if it has any."""


@dataclass
class Shader:
    registers: int
    spills: int
    cycles: int
    waves: int | None = None
    """On AMD, the most that a SIMD can hold."""
    simd: int | None = None
    """On Intel, the lanes of a thread. The compiler narrows a shader that would spill."""
    loops: list[Loop] = field(default_factory=list)


WaitsAt = Callable[[list[Instruction]], int]


def unrolled(code: list[Instruction], span: tuple[int, int], spans: list[tuple[int, int]]) -> list[Instruction]:
    """A loop's body, with an inner loop repeated as often as the constant that its counter is compared with."""
    start, end = span
    inner = next(((first, last) for first, last in spans if start < first and last < end), None)
    if not inner:
        return code[start:end]
    body = code[inner[0] : inner[1]]
    bounds = [re.match(r"s_cmpk?_\w+ s\d+, (\d+)|cmp\.\S+ .* 0x([0-9a-f]{8})UD", line.text) for line in body]
    turns = [int(bound[1]) if bound[1] else int(bound[2], 16) for bound in bounds if bound]
    return (
        code[start : inner[0]] + body * (turns[-1] if turns and turns[-1] <= MOST_TURNS else 1) + code[inner[1] : end]
    )


def product_loops(code: list[Instruction], spans: list[tuple[int, int]], waits_at: WaitsAt) -> list[Loop]:
    """The innermost loops that load, synchronise and multiply. `waits_at` finds the first wait for a load."""

    def count(body: list[Instruction], *kinds: Kind) -> int:
        return sum(instruction.kind in kinds for instruction in body)

    def is_product(body: list[Instruction]) -> bool:
        multiplies = count(body, Kind.MATRIX) or count(body, Kind.MULTIPLY_ADD) >= FEWEST_IN_PRODUCT
        return bool(multiplies and count(body, Kind.BARRIER) and count(body, Kind.LOAD))

    products = [span for span in spans if is_product(unrolled(code, span, spans))]
    loops = []
    for start, end in products:
        if any(start <= first and last <= end and (first, last) != (start, end) for first, last in products):
            continue
        body = unrolled(code, (start, end), spans)
        first_load = next(at for at, instruction in enumerate(body) if instruction.kind == Kind.LOAD)
        body = body[first_load:] + body[:first_load]
        multiplying, matrices = count(body, Kind.MULTIPLY_ADD, Kind.MATRIX), count(body, Kind.MATRIX)
        before_wait = count(body[: waits_at(body)], Kind.MULTIPLY_ADD, Kind.MATRIX)
        share = multiplying / (multiplying + count(body, Kind.OTHER_ARITHMETIC))
        shared_loads = 16 * count(body, Kind.SHARED_LOAD) / matrices if matrices else None
        loops.append(Loop(share, 2 * before_wait < multiplying, shared_loads))
    return loops


def leave_out_anchors(code: list[Instruction], branches: list[tuple[int, int]]) -> None:
    """Blanks the branch of shaders/gemm/staged.wgsl that is never taken: it follows the loads, and stores one word."""
    for start, end in branches:
        kinds = [instruction.kind for instruction in code[start:end]]
        marks = [instruction.kind for instruction in code[:start] if instruction.kind in (Kind.LOAD, Kind.BARRIER)]
        only_stores = kinds.count(Kind.SHARED_STORE) == 1 and not {Kind.LOAD, Kind.SHARED_LOAD, Kind.BARRIER} & {*kinds}
        if only_stores and Kind.MULTIPLY_ADD in kinds and marks[-1:] == [Kind.LOAD]:
            code[start:end] = [Instruction(Kind.OTHER, "")] * len(kinds)


def kind_of(text: str, patterns: list[tuple[Kind, str]]) -> Kind:
    return next((kind for kind, pattern in patterns if re.search(pattern, text)), Kind.OTHER)


AMD_KINDS = [
    (Kind.MATRIX, r"^v_wmma"),
    (Kind.MULTIPLY_ADD, r"^v_(dual_)?(fmac?|mac|mad)_f32"),
    (Kind.OTHER_ARITHMETIC, r"^v_"),
    (Kind.LOAD, r"^(buffer|global)_load"),
    (Kind.SHARED_LOAD, r"^ds_(read|load)"),
    (Kind.SHARED_STORE, r"^ds_(write|store)"),
    (Kind.BARRIER, r"^s_barrier"),
]


def amd_waits_at(body: list[Instruction]) -> int:
    """Loads return in order, and `vmcnt(n)` waits until at most n are out."""
    issued = 0
    for at, instruction in enumerate(body):
        issued += instruction.kind == Kind.LOAD
        if (wait := re.search(r"^s_waitcnt .*vmcnt\((\d+)\)", instruction.text)) and int(wait[1]) < issued:
            return at
    return len(body)


def amd_shaders(output: str) -> Iterator[Shader]:
    """From `RADV_DEBUG=shaderstats,asm,cs`."""
    for assembly, table in re.findall(r"^disasm:$(.*?)^\*\*\* SHADER STATS \*\*\*$(.*?)^\*{9}", output, re.S | re.M):
        code: list[Instruction] = []
        labels, ends, skips = {}, {}, []
        for line in assembly.splitlines():
            if label := re.match(r"(BB\d+):", line):
                labels[label[1]] = len(code)
            elif line.startswith("\t"):
                if skip := re.match(r"\ts_cbranch_scc\d (BB\d+)", line):
                    skips.append((len(code) + 1, skip[1]))
                code += [Instruction(kind_of(text.strip(), AMD_KINDS), text.strip()) for text in line.split("::")]
                if (branch := re.match(r"\ts_c?branch\w* (BB\d+)", line)) and branch[1] in labels:
                    ends[labels[branch[1]]] = len(code)
        leave_out_anchors(code, [(start, labels[label]) for start, label in skips])
        stats = {name: int(value) for name, value in re.findall(r"^(.+): (\d+)$", table, re.M)}
        spills = stats["Spilled VGPRs"] + stats["Spilled SGPRs"] + stats["Scratch size"] // 256
        loops = product_loops(code, list(ends.items()), amd_waits_at)
        yield Shader(stats["VGPRs"], spills, stats["Latency"], waves=stats["Subgroups per SIMD"], loops=loops)


INTEL_KINDS = [
    (Kind.MULTIPLY_ADD, r"^mad\("),
    (Kind.BARRIER, r"barrier msg"),
    (Kind.SHARED_LOAD, r"slm MsgDesc: \( load|Surface = 254.*read|read, Surface = 254"),
    (Kind.SHARED_STORE, r"slm MsgDesc: \( store|write, Surface = 254"),
    (Kind.LOAD, r"ugm MsgDesc: \( load|untyped surface read|byte scattered read"),
    (Kind.OTHER, r"^(\(.*?\) )?(send|sync|if|else|endif|while|break|cont|halt|nop)"),
    (Kind.OTHER_ARITHMETIC, r""),
]


def intel_waits_at(body: list[Instruction]) -> int:
    """A load sets a token `$n`. Whatever needs its result names `$n.dst`, or is after a `sync allwr` that covers it."""
    tokens: set[str] = set()
    for at, instruction in enumerate(body):
        named = set(re.findall(r"\$(\d+)(?:\.dst|(?= [};]))", instruction.text))
        if tokens & named or (tokens and instruction.text.startswith("sync allwr")):
            return at
        if instruction.kind == Kind.LOAD:
            tokens |= set(re.findall(r"\$(\d+) }", instruction.text))
    return len(body)


def intel_shaders(output: str) -> Iterator[Shader]:
    """From `INTEL_DEBUG=cs`."""
    for listing in re.split(r"^Native code for .*compute shader.*\n", output, flags=re.M)[1:]:
        summary, _, assembly = listing.partition("\n")
        stats = re.match(r"SIMD(\d+) shader: .* (\d+) cycles\. (\d+):(\d+) spills:fills", summary)
        if not stats:
            raise ValueError(f"cannot read {summary!r}")
        code: list[Instruction] = []
        labels, spans, skips = {}, [], []
        # A message's description is on a second line.
        for line in re.sub(r"\n {20,}", " ", assembly.split("\nNIR ")[0]).splitlines():
            if label := re.match(r"(LABEL\d+):", line):
                labels[label[1]] = len(code)
            elif line.endswith("};"):
                code.append(Instruction(kind_of(line, INTEL_KINDS), line))
                if skip := re.search(r" if\(\d+\) +JIP: +(LABEL\d+)", line):
                    skips.append((len(code), skip[1]))
                if back := re.search(r"while\(\d+\) +JIP: +(LABEL\d+)", line):
                    spans.append((labels[back[1]], len(code)))
        leave_out_anchors(code, [(start, labels[label]) for start, label in skips])
        used = {number for instruction in code for number in re.findall(r"\bg(\d+)", instruction.text)}
        loops = product_loops(code, spans, intel_waits_at)
        yield Shader(min(len(used), INTEL_REGISTERS), int(stats[3]), int(stats[2]), simd=int(stats[1]), loops=loops)
