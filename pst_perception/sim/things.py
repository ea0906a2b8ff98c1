"""Things that are no people, of boxes (B, 7) or spheres (S, 4). Each stands on the floor at the origin."""

from collections.abc import Callable

import numpy as np

from pst_perception.sim.body import place
from pst_perception.sim.camera import Canvas

LEG_CORNERS = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])


def block(size: np.ndarray, bottom: float = 0.0, x: float = 0.0, y: float = 0.0) -> np.ndarray:
    return np.array([[x, y, bottom + size[2] / 2, *size, 0.0]])


def table(rng: np.random.Generator) -> np.ndarray:
    return _on_legs(rng.uniform([0.5, 0.6, 0.65], [0.9, 1.7, 1.05]), rng)


def chair(rng: np.random.Generator, seat_height: float = 0.45) -> np.ndarray:
    """It faces +x."""
    size = np.array([*rng.uniform(0.36, 0.55, 2), seat_height])
    back = rng.uniform(0.15, 0.5)
    bottom = seat_height + rng.uniform(0.35, 0.65) - back
    posts = [block(np.array([0.03, 0.03, bottom]), 0, -size[0] / 2, side * size[1] * 0.45) for side in (-1, 1)]
    return np.vstack([_on_legs(size, rng), block(np.array([0.05, size[1], back]), bottom, -size[0] / 2), *posts])


def sofa(rng: np.random.Generator, seat_height: float = 0.42) -> np.ndarray:
    """It faces +x."""
    width, back, arm = rng.uniform([0.6, 0.3, 0.1], [2.0, 0.6, 0.25])
    parts = [block(np.array([0.7, width, seat_height])), block(np.array([0.2, width, seat_height + back]), x=-0.35)]
    parts += [block(np.array([0.8, 0.16, seat_height + arm]), y=side * (width / 2 + 0.08)) for side in (-1, 1)]
    return np.vstack(parts)


def bench(rng: np.random.Generator, seat_height: float = 0.45) -> np.ndarray:
    """Or a bed or a step. Its front is near the origin, and faces +x."""
    depth, width = rng.uniform([0.35, 0.4], [1.4, 2.2])
    return block(
        np.array([depth, width, seat_height]), 0, rng.uniform(0.15, 0.35) - depth / 2, rng.uniform(-0.4, 0.4) * width
    )


def cabinet(rng: np.random.Generator) -> np.ndarray:
    return block(rng.uniform([0.05, 0.3, 0.7], [0.7, 1.4, 2.1]))


def crates(rng: np.random.Generator) -> np.ndarray:
    sizes = rng.uniform(0.18, 0.65, (rng.integers(1, 5), 3))
    bottoms = np.cumsum(sizes[:, 2]) - sizes[:, 2]
    boxes = np.vstack([block(size, bottom) for size, bottom in zip(sizes, bottoms, strict=True)])
    boxes[:, [0, 1, 6]] += rng.normal(0, [0.05, 0.05, 0.4], (len(boxes), 3))
    return boxes


def pillar(rng: np.random.Generator) -> np.ndarray:
    return block(np.array([*rng.uniform(0.08, 0.6, 2), 3.5]))


def column(rng: np.random.Generator) -> np.ndarray:
    """Round: a bin, a vase, a boiler or a pillar."""
    height = rng.choice([rng.uniform(0.4, 2), 3.2])
    radii = rng.uniform(0.07, 0.3) * rng.uniform(0.75, 1.25, 2) ** (height < 3)
    return np.linspace([0, 0, 0, radii[0]], [0, 0, height, radii[1]], int(3 * height / radii.min()))


def stand(rng: np.random.Generator) -> np.ndarray:
    """A pole with legs or a foot, and something on it: a lamp, a fan, a tripod or a coat stand."""
    height = rng.uniform(0.9, 1.9)
    fork = rng.uniform(0.05, 0.9)
    parts = [_rod([0, 0, fork, 0.02], [0, 0, height, 0.02])]
    for angle in rng.uniform(0, 7) + np.arange(3) * 2 * np.pi / 3:
        parts.append(_rod([0, 0, fork, 0.02], [0.3 * np.cos(angle), 0.3 * np.sin(angle), 0, 0.02]))
    for _ in range(rng.integers(1, 4)):
        top = [*rng.normal(0, 0.06, 2), height - rng.uniform(0, 0.2), rng.uniform(0.04, 0.18)]
        parts.append(_rod(top, top + rng.uniform([-0.15, -0.15, -0.9, 0], [0.15, 0.15, 0, 0.06]) * rng.random()))
    return np.vstack(parts)


def plant(rng: np.random.Generator) -> np.ndarray:
    height = rng.uniform(0.6, 2)
    width = rng.uniform(0.1, 0.3)
    count = rng.integers(30, 200)
    leaves = rng.normal([0, 0, 0.65 * height, 0], [width, width, 0.18 * height, 0], (count, 4))
    leaves[:, 3] = rng.uniform(0.015, rng.uniform(0.04, 0.12), count)
    return np.vstack([leaves, _rod([0, 0, 0, 0.14], [0, 0, 0.25, 0.17]), _rod([0, 0, 0, 0.02], [0, 0, height, 0.02])])


def heap(rng: np.random.Generator) -> np.ndarray:
    """Bags, cushions and pipes: as round as a body, in another shape."""
    reach = rng.uniform([0.1, 0.1, 0.2], [0.5, 0.5, 1.5])
    ends = rng.uniform([-reach[0], -reach[1], 0, 0.04], [*reach, 0.22], (rng.integers(1, 6), 2, 4))
    return np.vstack([_rod(*pair) for pair in ends])


KINDS: tuple[Callable[[np.random.Generator], np.ndarray], ...]
KINDS = table, chair, sofa, bench, cabinet, crates, pillar, column, stand, plant, heap


def moved(thing: np.ndarray, spot: np.ndarray, heading: float) -> np.ndarray:
    """Turned about z and put at `spot` (2,)."""
    result = thing.copy()
    result[:, :4] = place(thing[:, :4], spot, heading)
    result[:, 6:] += heading
    return result


def draw(canvas: Canvas, thing: np.ndarray) -> None:
    if thing.shape[1] == 4:
        canvas.draw_spheres(thing)
    else:
        canvas.draw_boxes(thing)


def _on_legs(size: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    leg, top = rng.uniform(0.025, 0.07, 2)
    legs = [block(np.array([leg, leg, size[2]]), 0, *corner) for corner in LEG_CORNERS * size[:2] * 0.45]
    return np.vstack([block(np.array([*size[:2], top]), size[2] - top), *legs])


def _rod(start: np.ndarray | list[float], end: np.ndarray | list[float]) -> np.ndarray:
    length = np.linalg.norm(np.subtract(end, start)[:3])
    return np.linspace(start, end, int(1.5 * length / min(start[3], end[3])) + 2)
