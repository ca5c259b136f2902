"""The part of a header through which a model for TFLite Micro asks the application for its input's rows."""

from collections.abc import Mapping
from string import Template
from typing import Any

from allocator.formats.c_text import identifier, string
from allocator.problem.instance import Instance

_CODE = Template("""\
/* The model's input is streamed. A row is ${P}_INPUT_COLUMNS pixels of ${P}_INPUT_CHANNELS ${type} values. */
${macros}
#ifdef __cplusplus
extern "C" {
#endif

/* You write this. Copy `count` rows, from row `first` on, to `rows`, and return 0; anything else makes
   Invoke fail. One invocation asks for every row once, from the top down. */
int ${p}_read_rows(int first, int count, void *rows);

/* A request is the row at the top of a stripe, the stripe's rows, the image's rows, and a row's bytes. */
static inline int ${p}_fill_stripe(const int32_t *request, uint8_t *stripe) {
    const int32_t top = request[0], bottom = top + request[1];
    const int32_t first = top < 0 ? 0 : top, end = bottom > request[2] ? request[2] : bottom;
    if (request[2] != ${P}_INPUT_ROWS || request[3] != ${P}_INPUT_ROW_BYTES) return -1; /* Another model's. */
    return first < end ? ${p}_read_rows(first, end - first, stripe + (first - top) * request[3]) : 0;
}

#ifdef __cplusplus
}

#ifndef TENSORFLOW_LITE_MICRO_KERNELS_KERNEL_UTIL_H_
#include "${root}tensorflow/lite/micro/kernels/kernel_util.h"
#endif

static inline TfLiteStatus ${p}_invoke_input_op(TfLiteContext *context, TfLiteNode *node) {
    const int32_t *request = tflite::micro::GetEvalInput(context, node, 0)->data.i32;
    uint8_t *stripe = tflite::micro::GetEvalOutput(context, node, 0)->data.uint8;
    return ${p}_fill_stripe(request, stripe) == 0 ? kTfLiteOk : kTfLiteError;
}

/* Call this once, with your op resolver. */
template <typename Resolver> static TfLiteStatus ${p}_add_input_op(Resolver &resolver) {
    static auto registration = tflite::micro::RegisterOp(nullptr, nullptr, ${p}_invoke_input_op);
    return resolver.AddCustom(${op}, &registration);
}
#endif
""")


def sections(instance: Instance, prefix: str) -> list[str]:
    """The declarations and the op, or nothing if the instance's input is not streamed."""
    match instance.meta:
        case {"tflite": {"streamed": Mapping() as rows, "sdk": sdk}}:
            macros = (f"#define {prefix}_INPUT_{key} {value}\n" for key, value in _figures(rows).items())
            code = _CODE.substitute(
                P=prefix,
                p=prefix.lower(),
                macros="".join(macros),
                type=identifier(str(rows["type"])).lower(),
                root="edge-impulse-sdk/" if sdk == "edge-impulse" else "",
                op=string(str(rows["op"])),
            )
            return [code]
    return []


def _figures(rows: Mapping[str, Any]) -> dict[str, object]:
    sizes = map(int, (*rows["shape"], rows["row_bytes"]))
    figures: dict[str, object] = dict(zip(("ROWS", "COLUMNS", "CHANNELS", "ROW_BYTES"), sizes, strict=True))
    if "scale" in rows:
        figures |= {"SCALE": f"{float(rows['scale']):.9e}f", "ZERO_POINT": f"({int(rows['zero_point'])})"}
    return figures
