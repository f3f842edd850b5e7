"""Writing each row's column of a table into tiles."""

import numpy as np

from odlib.kernels.lanes import WIDTH, kernel
from odlib.kernels.tiles import Tiles


@kernel
def look_up(codes: np.ndarray, table: np.ndarray, out: Tiles, first: int) -> None:
    for tile in range(len(out)):
        cells = codes[tile * WIDTH : (tile + 1) * WIDTH]
        for feature in range(len(table)):
            entries, line = table[feature], out[tile, first + feature]
            for lane in range(len(cells)):
                line[lane] = entries[np.uint32(cells[lane])]
