"""How the bits and row broadcast layouts read a logical operand. It mirrors BroadcastRun in kernels/logical.cl."""

from __future__ import annotations

from lwstune.operators.grid import MAX_UNIT, Axis, merged
from lwstune.operators.schedule import FLAG_LOAD, ROW_BROADCAST, Schedule

# Up to this many bytes are cheaper to load one by one.
_FEW_BYTES = 5


def broadcast_run_fields(schedule: Schedule, operand: int, mirrors: bool) -> list[int]:
    """An operand merges its axes by itself, which makes runs long: a word seldom has more than two."""
    view = schedule.grid.views[operand]
    own = merged(Axis(axis.extent, (axis.strides[operand],)) for axis in schedule.grid.axes)
    columns, rows, *_ = *own, Axis(1, (0,)), Axis(1, (0,))
    length, (stride,), (row_stride,) = columns.extent, columns.strides, rows.strides
    lanes, row, count, width, copies = length, 1, 0, 1, 1
    if schedule.layout == ROW_BROADCAST:
        stride = stride or schedule.grid.axes[1].strides[operand]
        is_aligned = columns.strides == (1,)
    else:
        # The loads around an operand that is the output itself would race with other work-items' stores.
        is_aligned = stride == 1 and not mirrors and schedule.placement(operand)[-1] % FLAG_LOAD == 0
        if stride == 0:
            lanes, row, width, stride = length * rows.extent, length, min(length, MAX_UNIT), row_stride
        elif length < MAX_UNIT and row_stride == 0:
            lanes, row, count = length * rows.extent, length, length
            copies = sum(1 << bit for bit in range(0, 32, length))
    # Aligned loads may start below the operand, and so below a skewed buffer.
    end = view.bounds[1] if is_aligned and length > _FEW_BYTES and not view.skew else 0
    return [*schedule.divisor(lanes), *schedule.divisor(row), count, stride, width, copies, end]
