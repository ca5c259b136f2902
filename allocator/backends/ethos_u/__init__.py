"""Writes a plan back as a model that an Ethos-U runs, and checks it first.

We change only where data lies, the rows and padding of a kernel, its block's height and width, and the order
and waits. This is the evidence that the NPU accepts each form that we write. Files are Vela 5.2.0's.

- A stripe, with padding only at the image's edges: Vela's cascades.
- A window's input that wraps in a ring, as tiles 0 and 2, in NHCWB16: Vela's cascades of convolutions,
  depthwise convolutions and pooling.
- The same in NHWC, with both bases aligned to 16: **Vela does not emit this.** Its public api.py gives a
  feature map tiles in either layout, and we address them as its `get_address` does. Its unit tests have this
  very form, and Arm's Linux driver picks the tile before the layout. Against that, a comment in
  high_level_command_to_npu_op.py can be read to say that tiles need NHCWB16.
- An output that wraps: only in NHCWB16, as in Vela's cascades. Other outputs, and the inputs of elementwise
  and upscaling kernels, are cut where the ring ends.
- NHWC for channels that are no multiple of 16: Vela's inputs, outputs, concatenations and reshapes.
- Nearest upscaling in stripes: Vela's cascades, whose stripes have two rows. Ours may have one, and always
  start on an input row.
- An elementwise kernel in another shape, or in place: Vela does both.
- Another height and width of block: the rules of architecture_allocator.py, which give the banks of every
  stock kernel in the tests. The depth of a block with weights is kept.
- Weights read from flash, or copied whole or in slices: Vela does all three.
- Two kernels in flight, and one copy or, on a U65, two: architecture_features.py and `get_wait_dependency`.
- BLOCKDEP: `calc_blockdep`. We count whole rows, and look back past a short kernel, which Vela does not.
- A look-up table that stays loaded: lut.py. On the U55-32 and U55-64, any kernel without one overwrites it.
"""
