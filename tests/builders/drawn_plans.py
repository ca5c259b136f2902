"""Plans to draw, written out here so that the pictures' tests depend on no solver."""

from itertools import pairwise

from allocator import (
    Buffer,
    CopyCommand,
    Instance,
    Op,
    OpCommand,
    Operand,
    Path,
    Plan,
    Pool,
    Tensor,
    View,
    Window,
)

HOSTILE_NAMES = [
    "</script><script>document.title='run'</script>",
    "<img src=x onerror=\"document.title='run'\">",
    "<!--<script>",
    "\"quotes' & */ ]]>",
    "=cmd()",
    "$title ${data} __proto__",
    "bell\x07 null\x00 \ud800 \uffff",
    "权重",
]


def streamed():
    """A convolution whose weights pass through two halves, which are not named as halves."""
    instance = Instance(
        name="streamed",
        pools=[
            Pool("sram", capacity=8192, base=0x2000_0000),
            Pool("flash", kind="constant", read_bandwidth=1),
        ],
        paths=[Path("flash", "sram")],
        tensors=[Tensor("x", 2048), Tensor("w", 2400, kind="constant", home="flash"), Tensor("y", 2048)],
        ops=[Op("conv", ["x", Operand("w", slices=[800] * 3)], ["y"], cycles=3000)],
    )

    def copy(number, half, start, *waits):
        span = (800 * number, 800 * number + 800)
        return CopyCommand(
            tensor="w", source="w", destination=half, slice=span, waits=waits, start=start, end=start + 800
        )

    def part(number, half, start, *waits):
        operands = {"inputs": ("x", half), "outputs": ("y",)}
        return OpCommand(op="conv", part=number, **operands, waits=waits, start=start, end=start + 1000)

    commands = (
        copy(0, "ping", 0),
        copy(1, "pong", 800),
        part(0, "ping", 800, 0),
        copy(2, "ping", 1800, 2),
        part(1, "pong", 1800, 1),
        part(2, "ping", 2800, 3),
    )
    buffers = (
        Buffer("x", "x", "sram", 0, 2048),
        Buffer("y", "y", "sram", 2048, 2048),
        Buffer("w", "w", "flash", 0, 2400),
        Buffer("ping", "w", "sram", 4096, 800),
        Buffer("pong", "w", "sram", 4896, 800),
    )
    figures = {"objective": 9496, "bound": 9000, "peak": 5696, "cycles": 3800}
    pools = {"sram": 5696, "flash": 2400}
    return instance, Plan(status="feasible", **figures, pools=pools, buffers=buffers, commands=commands)


def laid_out(instance, offsets):
    """Live ranges in one pool."""
    pool = instance.pools[0].name
    buffers = tuple(
        Buffer(tensor.name, tensor.name, pool, offset, tensor.size, tensor.live)
        for tensor, offset in zip(instance.tensors, offsets, strict=True)
    )
    size = max(buffer.offset + buffer.size for buffer in buffers)
    figures = {"objective": size, "bound": 0, "peak": size, "cycles": 0}
    return instance, Plan(status="feasible", **figures, pools={pool: size}, buffers=buffers)


def bricks(count):
    """A wall 200 buffers high, with holes in it."""
    starts = [index // 200 * 10 + index % 7 for index in range(count)]
    tensors = [Tensor(f"t{i}", 64, live=(start, start + 1 + i % 4)) for i, start in enumerate(starts)]
    return laid_out(Instance(tensors=tensors), [index % 200 * 64 for index in range(count)])


def hostile():
    """A chain of ops in which everything that has a name has a hostile one."""
    names, pool = HOSTILE_NAMES, HOSTILE_NAMES[0]
    links = list(pairwise(names))
    instance = Instance(
        name=f"</title>{names[1]}",
        pools=[Pool(pool)],
        tensors=[Tensor(name, 64) for name in names],
        ops=[Op(written, [read], [written], engine=names[6]) for read, written in links],
    )
    buffers = tuple(Buffer(name, name, pool, index % 2 * 64, 64) for index, name in enumerate(names))
    commands = tuple(OpCommand(op=written, inputs=(read,), outputs=(written,)) for read, written in links)
    figures = {"objective": 128, "bound": 0, "peak": 128, "cycles": 0}
    return instance, Plan(status="feasible", **figures, pools={pool: 128}, buffers=buffers, commands=commands)


def many_pools():
    """Pools of weight 0, more than fit in a window. Each holds eight tensors at time 1 and one at time 3."""
    pools = [Pool(f"p{number}", capacity=64, weight=0) for number in range(8)]
    tensors, buffers = [], []
    for pool in pools:
        for number in range(9):
            name, live = f"{pool.name}.t{number}", (1, 2) if number < 8 else (3, 4)
            tensors.append(Tensor(name, 8, live=live, home=pool.name))
            buffers.append(Buffer(name, name, pool.name, number % 8 * 8, 8, live))
    figures = {"objective": 0, "bound": 0, "peak": 0, "cycles": 0}
    sizes = {pool.name: 64 for pool in pools}
    plan = Plan(status="optimal", **figures, pools=sizes, buffers=tuple(buffers))
    return Instance(pools=pools, tensors=tensors), plan


def viewed():
    """Two branches that write straight into their concatenation, which is then reshaped and sliced."""
    sizes = {"x": 256, "a": 3072, "b": 1024, "joined": 4096, "flat": 4096, "tail": 512, "y": 16}
    offsets = {"x": 4096, "a": 0, "b": 3072, "joined": 0, "flat": 0, "tail": 3584, "y": 4096}
    ops = [
        Op("left", ["x"], ["a"], cycles=100),
        Op("right", ["x"], ["b"], cycles=100),
        Op("concat", ["a", "b"], ["joined"], views=[View("joined", "a"), View("joined", "b", 3072)]),
        Op("reshape", ["joined"], ["flat"], views=[View("flat", "joined")]),
        Op("slice", ["joined"], ["tail"], views=[View("tail", "joined", -3584)]),
        Op("head", ["flat", "tail"], ["y"], cycles=100),
    ]
    buffers = tuple(Buffer(name, name, "scratch", offsets[name], size) for name, size in sizes.items())
    figures = {"objective": 4652, "bound": 0, "peak": 4352, "cycles": 300, "pools": {"scratch": 4352}}
    instance = Instance(tensors=[Tensor(*each) for each in sizes.items()], ops=ops)
    return instance, Plan(status="feasible", **figures, buffers=buffers, commands=_in_turn(ops))


def cascaded():
    """Two cascades of two ops each, with a whole tensor between them, and padded weights in flash."""
    chain = list(pairwise(["x", "ring1", "middle", "ring2", "y"]))
    names = ["f", "g", "h", "k"]
    instance = Instance(
        pools=[Pool("sram"), Pool("flash", kind="constant", alignment=16)],
        tensors=[
            *(Tensor(name, 64, rows=4, home="sram") for name in ("x", "ring1", "middle", "ring2", "y")),
            *(Tensor(f"{name}.w", 10, kind="constant", home="flash") for name in names),
        ],
        ops=[
            Op(name, [Operand(read, window=Window(1)), f"{name}.w"], [written], cycles=40)
            for name, (read, written) in zip(names, chain, strict=True)
        ],
    )
    order = [(op, row) for first in (0, 2) for row in range(4) for op in (first, first + 1)]
    commands = tuple(
        OpCommand(
            op=names[op],
            rows=(row, row + 1),
            inputs=(chain[op][0], f"{names[op]}.w"),
            outputs=(chain[op][1],),
            start=10 * place,
            end=10 * place + 10,
        )
        for place, (op, row) in enumerate(order)
    )
    buffers = (
        *(Buffer(name, name, "sram", offset, 64) for name, offset in (("x", 0), ("middle", 64), ("y", 0))),
        *(Buffer(name, name, "sram", 128, 16, ring=1) for name in ("ring1", "ring2")),
        *(Buffer(f"{name}.w", f"{name}.w", "flash", 16 * place, 10) for place, name in enumerate(names)),
    )
    figures = {"objective": 304, "bound": 0, "peak": 144, "cycles": 160, "pools": {"sram": 144, "flash": 58}}
    return instance, Plan(status="feasible", **figures, buffers=buffers, commands=commands)


def recomputed():
    """A mask that is made twice, so that another tensor can have its bytes in between."""
    places = {"seed": (0, 8), "mask": (8, 64), "a": (72, 8), "wide": (8, 64), "b": (72, 8), "y": (0, 8)}
    ops = [
        Op("spread", ["seed"], ["mask"], cycles=30, recompute=True),
        Op("first", ["mask"], ["a"], cycles=100),
        Op("up", ["a"], ["wide"], cycles=100),
        Op("down", ["wide"], ["b"], cycles=100),
        Op("last", ["b", "mask"], ["y"], cycles=100),
    ]
    instance = Instance(tensors=[Tensor(name, size) for name, (_, size) in places.items()], ops=ops)
    buffers = tuple(Buffer(name, name, "scratch", *place) for name, place in places.items())
    figures = {"objective": 540, "bound": 0, "peak": 80, "cycles": 460, "pools": {"scratch": 80}}
    commands = _in_turn([*ops[:4], ops[0], ops[4]])
    return instance, Plan(status="feasible", **figures, buffers=buffers, commands=commands)


def _in_turn(ops):
    commands, start = [], 0
    for op in ops:
        inputs, outputs = (tuple(each.tensor for each in side) for side in (op.inputs, op.outputs))
        commands.append(
            OpCommand(op=op.name, inputs=inputs, outputs=outputs, start=start, end=start + op.cycles)
        )
        start += op.cycles
    return tuple(commands)
