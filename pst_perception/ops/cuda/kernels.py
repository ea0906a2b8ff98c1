"""The CUDA kernels and their variants."""

from itertools import product

from pst_perception.ops.cuda.launch import Kernel

HELD = (1, 2, 4, 8, 16)  # Points in each thread's registers
TERMS = ("OFFSET_ONLY", "ADD", "PRODUCT")
POOLS = ("SUM", "MEAN", "MAX")
WIDTHS = (1, 4)  # Channels of a thread
FAN = 16  # Points in a leaf of the tree, and leaves in a branch


def _aggregation(name: str, term: str, pool: str, width: int) -> Kernel:
    constants = f"constexpr Combine COMBINE = {term}; constexpr Pool POOL = {pool}; constexpr int WIDTH = {width};\n"
    return Kernel("aggregate.cu", name, constants)


FARTHEST_POINTS = {held: Kernel("sampling.cu", "farthest_points", f"constexpr int HELD = {held};\n") for held in HELD}
MORTON_KEYS = FARTHEST_POINTS[1]._replace(name="morton_keys")
FARTHEST_POINTS_BY_BUCKET = FARTHEST_POINTS[1]._replace(name="farthest_points_by_bucket")
BALL_QUERY = Kernel("neighbours.cu", "ball_query")
WINDOW_QUERY = Kernel("neighbours.cu", "window_query")
NEAREST_THREE = Kernel("neighbours.cu", "nearest_three")
NEAREST_THREE_BY_TREE = Kernel("nearest.cu", "nearest_three_by_tree", f"constexpr int FAN = {FAN};\n")
FOLLOW_GROUND = Kernel("ground.cu", "follow_ground")
JOIN_PIXELS = Kernel("pieces.cu", "join_pixels")
NUMBER_PIECES = Kernel("pieces.cu", "number_pieces")
INTERPOLATE = Kernel("interpolate.cu", "interpolate", "constexpr bool BACKWARD = false;\n")
INTERPOLATE_BACKWARD = Kernel("interpolate.cu", "interpolate", "constexpr bool BACKWARD = true;\n")
AGGREGATE = {variant: _aggregation("aggregate", *variant) for variant in product(TERMS, POOLS, WIDTHS)}
AGGREGATE_BACKWARD = {variant: _aggregation("aggregate_backward", *variant, 1) for variant in product(TERMS, POOLS)}
ALL = (
    *FARTHEST_POINTS.values(),
    MORTON_KEYS,
    FARTHEST_POINTS_BY_BUCKET,
    BALL_QUERY,
    WINDOW_QUERY,
    NEAREST_THREE,
    NEAREST_THREE_BY_TREE,
    FOLLOW_GROUND,
    JOIN_PIXELS,
    NUMBER_PIECES,
    INTERPOLATE,
    INTERPOLATE_BACKWARD,
    *AGGREGATE.values(),
    *AGGREGATE_BACKWARD.values(),
)
