"""Short forms of long names."""

import random

from allocator.base.names import short_names


def test_each_name_loses_the_scopes_that_most_of_its_kind_share():
    names = {
        "MobilenetV1/MobilenetV1/Conv2d_1_depthwise/Relu6": "...Conv2d_1_depthwise/Relu6",
        "MobilenetV1/MobilenetV1/Conv2d_1_pointwise/Relu6": "...Conv2d_1_pointwise/Relu6",
        "MobilenetV1/MobilenetV1/Conv2d_2_depthwise/Relu6": "...Conv2d_2_depthwise/Relu6",
        "MobilenetV1/Logits/AvgPool_1a/AvgPool": "...Logits/AvgPool_1a/AvgPool",
        "language_model.decoder.layers.10.attention": "...10.attention",
        "language_model.decoder.layers.11.attention": "...11.attention",
        "alone/in/its/scope/and/longer/than/most": "alone/in/its/scope/and/longer/than/most",
        "MobilenetV1/input": "MobilenetV1/input",
    }
    assert short_names(names) == names


def test_a_middle_is_cut_only_if_the_names_stay_distinct():
    one, two, other = (f"{'a' * 50}{middle}{end * 50}" for middle, end in ("1z", "2z", "3y"))
    assert short_names([one, two, other]) == {one: one, two: two, other: f"{'a' * 30}...{'y' * 30}"}


def test_any_names_stay_distinct_and_none_grows():
    rng = random.Random(0)
    words = ["a" * 20, "b" * 35, "c", "/", "/", ".", "...", "_"]
    for _ in range(300):
        names = {"".join(rng.choices(words, k=rng.randint(1, 7))) for _ in range(60)}
        short = short_names(sorted(names))
        assert len(set(short.values())) == len(names)
        assert all(0 < len(short[name]) <= len(name) for name in names)
