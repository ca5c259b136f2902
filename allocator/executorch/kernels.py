"""Which of ExecuTorch's kernels can write their output over an input.

The list comes from the source of version 1.5, in `kernels/portable/cpu` and `kernels/optimized/cpu`. Each
kernel loads an element, or a vector, of every input before it stores the same one of the output, and
never reads it again. Softmax and layer norm find a row's statistics before they write any of the row.
Kernels that call `memcpy`, such as `clone`, are left out, since its ranges must not overlap.
"""

from torch import Tensor
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._pytree import tree_leaves

IN_PLACE = frozenset(
    """_native_batch_norm_legit_no_training.out _softmax.out add.out add.Scalar_out clamp.out div.out
    div.Scalar_out exp.out gelu.out hardtanh.out mul.out mul.Scalar_out native_layer_norm.out neg.out
    pow.Tensor_Scalar_out relu.out rsqrt.out sigmoid.out sqrt.out sub.out sub.Scalar_out tanh.out
    where.self_out""".split()  # noqa: SIM905
)


def works_in_place(node: Node) -> bool:
    return getattr(node.target, "namespace", None) == "aten" and node.target.__name__ in IN_PLACE


def is_laid_out_alike(operand: Node, node: Node) -> bool:
    """Whether each element of the operand lies where the first output's does, at any dynamic shape."""
    given, made = operand.meta.get("val"), tree_leaves(node.meta["val"])[0]
    return bool(
        isinstance(given, Tensor)
        and given.dtype == made.dtype
        and statically_known_true(sym_eq(tuple(given.shape), tuple(made.shape)))
        and operand.meta["spec"].dim_order == tree_leaves(node.meta["spec"])[0].dim_order
    )
