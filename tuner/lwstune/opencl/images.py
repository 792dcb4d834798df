"""Images as packed bytes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import pyopencl as cl

if TYPE_CHECKING:
    from lwstune.model.data import ImageLayout


def image_shape(image: cl.Image) -> tuple[int, ...]:
    return tuple(extent for extent in (image.width, image.height, image.depth, image.array_size) if extent)


def create_image(context: cl.Context, layout: ImageLayout) -> cl.Image:
    kinds = cl.mem_object_type
    flat = {1: kinds.IMAGE1D, 2: kinds.IMAGE2D, 3: kinds.IMAGE3D}
    layered = {2: kinds.IMAGE1D_ARRAY, 3: kinds.IMAGE2D_ARRAY}
    descriptor: Any = cl.ImageDescriptor()
    descriptor.image_type = (layered if layout.is_array else flat)[len(layout.shape)]
    descriptor.shape = layout.shape[:-1] if layout.is_array else layout.shape
    descriptor.array_size = layout.shape[-1] if layout.is_array else 0
    image_format = cl.ImageFormat(layout.channel_order, layout.channel_type)
    return cl.Image(context, cl.mem_flags.READ_WRITE, image_format, desc=descriptor)


def copy_image(queue: cl.CommandQueue, target: Any, source: Any, shape: tuple[int, ...], offset: int) -> Any:
    """Copies a whole image to or from a buffer, at `offset` there."""
    where: dict[str, Any] = {"offset": offset, "origin": (0,) * len(shape), "region": shape}
    return cl.enqueue_copy(queue, target, source, **where)
