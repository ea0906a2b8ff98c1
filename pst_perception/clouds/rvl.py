"""RVL (Wilson, 2017), a codec of compressedDepth: runs of zeros, and differences in codes of variable length."""

import numpy as np

from pst_perception.jit import helper, kernel

MAX_CODE_BITS = 30


@kernel
def decode_rvl(words: np.ndarray, pixels: np.ndarray) -> bool:
    """Fill `pixels`, which are zero, from 32-bit `words`. False means that those are damaged."""
    nibble = done = value = 0
    while done < len(pixels):
        zeros, nibble = _read_code(words, nibble)
        others, nibble = _read_code(words, nibble)
        if zeros < 0 or others < 0 or done + zeros + others > len(pixels):
            return False
        done += zeros
        for _ in range(others):
            zigzag, nibble = _read_code(words, nibble)
            if zigzag < 0:
                return False
            value += -(zigzag + 1) // 2 if zigzag & 1 else zigzag // 2
            pixels[done] = value & 0xFFFF
            done += 1
    return True


@helper
def _read_code(words: np.ndarray, nibble: int) -> tuple[int, int]:
    """The number that begins at `nibble`, or -1, and the nibble after it.

    A word's highest nibble comes first. Each holds three bits, the lowest first, and whether another follows.
    """
    number = shift = 0
    while nibble < 8 * len(words) and shift < MAX_CODE_BITS:
        bits = np.int64(words[nibble >> 3]) >> (28 - 4 * (nibble & 7))
        nibble += 1
        number |= int(bits & 7) << shift
        shift += 3
        if not bits & 8:
            return number, nibble
    return -1, nibble
