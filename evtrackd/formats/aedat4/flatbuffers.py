"""As much of FlatBuffers as aedat4 needs. The generic library is far too slow for packets at a camera's rate."""

import struct

import numpy as np

ROOT = 4  # every buffer here starts with its size, then the offset of its root table


def follow(buffer: bytes, at: int) -> int:
    return at + struct.unpack_from("<I", buffer, at)[0]


def field_at(buffer: bytes, table: int, index: int) -> int | None:
    """Where a table's field lies, or None if it has its default."""
    layout = table - struct.unpack_from("<i", buffer, table)[0]
    if 4 + 2 * index >= struct.unpack_from("<H", buffer, layout)[0]:
        return None
    offset = struct.unpack_from("<H", buffer, layout + 4 + 2 * index)[0]
    return table + offset if offset else None


def scalar(buffer: bytes, index: int, code: str, default: int = 0) -> int:
    """A field of the root table."""
    at = field_at(buffer, follow(buffer, ROOT), index)
    return default if at is None else struct.unpack_from(code, buffer, at)[0]


def vector(buffer: bytes, index: int, dtype: np.dtype) -> tuple[np.ndarray, int]:
    """A vector in the root table, and where its elements start."""
    at = field_at(buffer, follow(buffer, ROOT), index)
    if at is None:
        return np.empty(0, dtype), 0
    start = follow(buffer, at) + 4
    return np.frombuffer(buffer, dtype, struct.unpack_from("<I", buffer, start - 4)[0], start), start


def tables(buffer: bytes) -> list[int]:
    """Where the tables lie that the root table lists."""
    pointers, start = vector(buffer, 0, np.dtype("<u4"))
    return [start + 4 * index + pointer for index, pointer in enumerate(pointers.tolist())]


def table_dtype(*fields: tuple[str, str]) -> np.dtype:
    """A table with all its fields present, padded so that the next one is aligned too."""
    return np.dtype([("layout", "<i4"), *fields, ("end", "<i8", 0)], align=True)


def _layout(table: np.dtype) -> bytes:
    offsets = [table.fields[name][1] for name in table.names[1:-1]]  # type: ignore[index]
    layout = struct.pack(f"<{len(offsets) + 2}H", 4 + 2 * len(offsets), table.itemsize, *offsets)
    return layout + bytes(-len(layout) % 8)


def pack(identifier: str, table: np.dtype, values: dict[str, int], count: int, elements: bytes | memoryview) -> bytes:
    """A root table with `values`, whose field named `vector` holds `count` elements."""
    layout = _layout(table)
    table_at = 16 + len(layout)
    length_at = table_at + table.itemsize + 4
    root = np.zeros((), table)
    for name, value in {**values, "layout": len(layout)}.items():
        root[name] = value
    root["vector"] = length_at - table_at - table.fields["vector"][1]  # type: ignore[index]
    tail = bytes(8 - len(elements) % 8)  # also ends a string
    head = struct.pack("<II4s4x", length_at + len(elements) + len(tail), table_at - ROOT, identifier.encode())
    return b"".join([head, layout, root.tobytes(), struct.pack("<4xI", count), elements, tail])


LIST = table_dtype(("vector", "<u4"))


def pack_tables(identifier: str, rows: np.ndarray) -> bytes:
    """A root table that lists `rows`, which have a `table_dtype`."""
    layout, order = _layout(rows.dtype), np.arange(len(rows))
    pointers = np.zeros(len(rows) + len(rows) % 2, "<u4")
    rows["layout"] = len(layout) + order * rows.itemsize
    pointers[: len(rows)] = pointers.nbytes + rows["layout"] - 4 * order
    return pack(identifier, LIST, {}, len(rows), pointers.tobytes() + layout + rows.tobytes())
