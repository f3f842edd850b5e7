"""Standing in for long texts in a sample, which would otherwise hold gigabytes of them."""

import zlib

import pyarrow as pa
import pyarrow.compute as pc

from odlib.tables.cells import is_string

_LONGEST = 400  # bytes. No number, date or code is as long


def shortened(cells: pa.Array) -> pa.Array:
    """Each long cell as its start and a checksum, which keeps its look and what it differs from."""
    if pa.types.is_dictionary(cells.type):
        return pa.DictionaryArray.from_arrays(cells.indices, shortened(cells.dictionary))
    is_text = is_string(cells.type)
    if not is_text and cells.type not in (pa.binary(), pa.large_binary()):
        return cells
    _validity, _offsets, characters = cells.buffers()
    if characters is None or characters.size <= _LONGEST:  # which spares a wide table a call for each column
        return cells
    is_long = pc.greater(pc.binary_length(cells), _LONGEST).fill_null(False)
    if not is_long.true_count:
        return cells
    short = [_stand_in(cell.as_buffer().to_pybytes()) for cell in cells.filter(is_long)]
    return pc.replace_with_mask(cells, is_long, pa.array(short, cells.type))


def _stand_in(content: bytes) -> bytes:
    content = content.strip()
    if len(content) <= _LONGEST:  # a short value that was padded to a fixed width
        return content
    end = _LONGEST
    while end > _LONGEST - 3 and content[end] & 0xC0 == 0x80:  # inside a character of UTF-8
        end -= 1
    return content[:end] + b"%08x" % zlib.crc32(content)
