"""Checks a compiled model from its bytes alone. Nothing here knows the plan, or how streams are written.

On random inputs, every kernel's output and every output of the model must equal that of Vela's stream. The
NPU gets exactly the SRAM that the file asks for, filled with noise. An op of the processor is stood in for by
noise that depends on all its inputs. The waits and the forms of the commands are checked statically.

The checks share with the writer the decoder, a feature map's addresses and the sizes of blocks. So the tests
hold the interpreter to TFLite Micro bit for bit, on Vela's own streams for random 8-bit and 16-bit networks
on all six accelerators. Vela's streams pass the static checks, and streams with a changed wrap, address,
wait, BLOCKDEP or block fail.

The checks compare with Vela, so they keep its faults. As we interpret them, Vela 5.2.0's streams differ from
TFLite Micro in these cases:

- A strided slice before a padded convolution starts at the wrong row.
- After a slice, a transposed convolution has its padding on the other side.
- A PAD after half-pixel bilinear resizing reads bytes that nothing has written.
- A 16-bit MUL, or a LEAKY_RELU that is made of them, has a few outputs that are off by one, since the
  multiplier is rounded to single precision.
"""
