"""The pieces of a range image, by flooding, in Numba."""

from numpy import ndarray

from pst_perception.jit import kernel


@kernel
def number_pieces(labels: ndarray, ranges: ndarray, gap: float, share: float, queue: ndarray, pieces: ndarray) -> None:
    height, width = labels.shape
    for row in range(height):
        for column in range(width):
            label = labels[row, column]
            if label < 0 or pieces[row, column]:
                continue
            piece = 1 + row * width + column
            done = 0
            size = 1
            queue[0, 0], queue[0, 1] = row, column
            pieces[row, column] = piece
            while done < size:
                r, c = queue[done, 0], queue[done, 1]
                done += 1
                for v in range(max(r - 1, 0), min(r + 2, height)):
                    for u in range(max(c - 1, 0), min(c + 2, width)):
                        if labels[v, u] != label or pieces[v, u]:
                            continue
                        if abs(ranges[v, u] - ranges[r, c]) < gap + share * max(ranges[v, u], ranges[r, c]):
                            queue[size, 0], queue[size, 1] = v, u
                            pieces[v, u] = piece
                            size += 1
