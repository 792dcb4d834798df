"""Images as packed bytes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from lwstune.model.data import Bytes, ImageLayout, Region

_FLOAT_CHANNELS: dict[int, type] = {cl.channel_type.FLOAT: np.float32, cl.channel_type.HALF_FLOAT: np.float16}


def image_region(content: Bytes, layout: ImageLayout) -> Region:
    """An image with the type of its numbers. Those that are no floats count as bytes."""
    return Region(content, np.dtype(_FLOAT_CHANNELS.get(layout.channel_type, np.uint8)), image=layout)


def image_shape(image: cl.Image) -> tuple[int, ...]:
    """By its type, since rusticl gives 1 for an extent that an image lacks, where the specification says 0."""
    kinds = cl.mem_object_type
    further: dict[int, tuple[int, ...]] = {
        kinds.IMAGE1D_ARRAY: (image.array_size,),
        kinds.IMAGE2D: (image.height,),
        kinds.IMAGE2D_ARRAY: (image.height, image.array_size),
        kinds.IMAGE3D: (image.height, image.depth),
    }
    return image.width, *further.get(image.type, ())


def create_image(context: cl.Context, layout: ImageLayout) -> cl.Image:
    kinds = cl.mem_object_type
    is_array = layout.image_type in (kinds.IMAGE1D_ARRAY, kinds.IMAGE2D_ARRAY)
    image_format = cl.ImageFormat(layout.channel_order, layout.channel_type)
    descriptor: Any = cl.ImageDescriptor()
    descriptor.image_type = layout.image_type
    descriptor.shape = layout.shape[:-1] if is_array else layout.shape
    descriptor.array_size = layout.shape[-1] if is_array else 0
    if layout.image_type == kinds.IMAGE1D_BUFFER:
        # The specification does not say that an image keeps its buffer alive.
        descriptor.buffer = pixels = cl.Buffer(
            context, cl.mem_flags.READ_WRITE, layout.shape[0] * image_format.itemsize
        )
        image = cl.Image(context, cl.mem_flags.READ_WRITE, image_format, desc=descriptor)
        vars(image)["pixels"] = pixels
        return image
    return cl.Image(context, cl.mem_flags.READ_WRITE, image_format, desc=descriptor)


def copy_image(queue: cl.CommandQueue, target: Any, source: Any, shape: tuple[int, ...]) -> Any:
    """Copies a whole image to or from the start of a buffer. At any other offset, rusticl 25 copies the wrong bytes."""
    # `cl.enqueue_copy` takes no image of one axis, although the functions that it calls do.
    corner = (0,) * len(shape)
    if isinstance(source, cl.Image):
        return _cl._enqueue_copy_image_to_buffer(queue, source, target, corner, shape, 0)
    return _cl._enqueue_copy_buffer_to_image(queue, source, target, 0, corner, shape)
