"""Named lists of config_ids. The networks are for one 224x224 image, in f32."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

# The side of each inception module's planes, and the channels of its four branches (Szegedy et al., 2015, table 1).
_INCEPTIONS = (
    (28, (64, 128, 32, 32)),
    (28, (128, 192, 96, 64)),
    (14, (192, 208, 48, 64)),
    (14, (160, 224, 64, 64)),
    (14, (128, 256, 64, 64)),
    (14, (112, 288, 64, 64)),
    (14, (256, 320, 128, 128)),
    (7, (256, 320, 128, 128)),
    (7, (384, 384, 128, 128)),
)
# The side and channels of each plane that GoogLeNet pools with a stride of 2, which reads past two of its edges.
_REDUCTIONS = ((112, 64), (56, 192), (28, 480), (14, 832))
# The side, first channels and layers of each dense block (Huang et al., 2017, table 1).
_DENSE_BLOCKS = ((56, 64, 6), (28, 128, 12), (14, 256, 24), (7, 512, 16))
_GROWTH = 32


def _concatenation(side: int, channels: Sequence[int]) -> str:
    """With channels last."""
    return f"concatenate_width_x{len(channels)}_f32" + "".join(f"_{count}_{side * side}" for count in channels)


def _border(mode: str, side: int, planes: int) -> str:
    """With channels first."""
    return f"fill_image_borders_{mode}_f32_{side}_{side}_{mode}_planes{planes}"


def _googlenet() -> tuple[str, ...]:
    channels_in = (192, *(sum(branches) for _, branches in _INCEPTIONS[:-1]))
    pools = [_border("replicate", side, planes) for (side, _), planes in zip(_INCEPTIONS, channels_in, strict=True)]
    reductions = [f"{_border('replicate', side, planes)}_border0x1x1x0" for side, planes in _REDUCTIONS]
    return tuple(dict.fromkeys([*(_concatenation(*module) for module in _INCEPTIONS), *pools, *reductions]))


def _densenet121() -> tuple[str, ...]:
    concatenations = [
        _concatenation(side, (first + layer * _GROWTH, _GROWTH))
        for side, first, layers in _DENSE_BLOCKS
        for layer in range(layers)
    ]
    convolutions = [_border("constant", side, 4 * _GROWTH) for side, _, _ in _DENSE_BLOCKS]
    return (*concatenations, _border("replicate", 112, 64), *convolutions)


WORKLOADS: Mapping[str, Sequence[str]] = {
    "starter": (
        "copy_f32_1021_1024",
        "copy_u8_1021_2048_outat5by1x1040",
        "pad_constant_f32_112_112_64_add1x1x1x1",
        "pad_replicate_u8_509_509_8_add1x1x1x1",
        "fill_image_borders_constant_f16_80_126_constant",
        "fill_image_borders_replicate_f32_56_56_replicate_planes256",
        "concatenate_width_x2_f32_501_1024_523_1024",
        "concatenate_width_x4_f16_64_784_128_784_32_784_32_784",
        "concatenate_width_x2_u8_37_16384_54_16384_requant",
        "elementwise_operation_AND_u8_1024_768",
        "elementwise_operation_OR_u8_1024_2048_in1by1x0",
    ),
    "googlenet": _googlenet(),
    "densenet121": _densenet121(),
}
