// The three nearest points, in a tree of boxes like that of ops/cpu/tree.py.
// Its constant is FAN: the points of a leaf, and the leaves of a branch.

struct Box { float3 low, high; };

// It rounds as the distance to a point does and is never larger, so skipping boxes changes no result.
__device__ __forceinline__ float squared_to(Box box, float3 place) {
  const float3 below = box.low - place, above = place - box.high;
  return squared(make_float3(fmaxf(fmaxf(below.x, above.x), 0), fmaxf(fmaxf(below.y, above.y), 0),
                             fmaxf(fmaxf(below.z, above.z), 0)));
}

// A candidate is its distance's bits, then its index, so a tie goes to the lowest index.
struct Best {
  unsigned long long keys[3];

  __device__ __forceinline__ float distance(int rank) const { return __int_as_float(keys[rank] >> 32); }

  __device__ __forceinline__ void offer(float distance, int index) {
    unsigned long long key = (unsigned long long)__float_as_uint(distance) << 32 | (unsigned)index;
#pragma unroll
    for (int rank = 0; rank < 3; ++rank) {
      const unsigned long long farther = max(keys[rank], key);
      keys[rank] = min(keys[rank], key);
      key = farther;
    }
  }
};

// A thread has one query. The queries are taken along the curve, so a warp's walk much the same boxes.
// `sorted` and `order` are the points along it, filled up to whole branches. `places` says where each query lies among them.
KERNEL void nearest_three_by_tree(
    const float3* __restrict__ sorted, const long long* __restrict__ order, const Box* __restrict__ leaves,
    const Box* __restrict__ branches, const float3* __restrict__ queries, const long long* __restrict__ query_order,
    const int* __restrict__ places, int3* __restrict__ indices, float3* __restrict__ distances, int frames, int n, int m) {
  const size_t rank = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (rank >= (size_t)frames * m) return;
  const int branch_count = (n + FAN * FAN - 1) / (FAN * FAN);
  const size_t frame = rank / m, q = frame * m + query_order[rank];
  sorted += frame * branch_count * FAN * FAN;
  order += frame * branch_count * FAN * FAN;
  leaves += frame * branch_count * FAN;
  branches += frame * branch_count;

  const float3 query = queries[q];
  const unsigned long long none = (unsigned long long)__float_as_uint(FAR) << 32;
  Best best = {{none, none, none}};
  const auto visit = [&](int leaf) {
    for (int i = leaf * FAN; i < min((leaf + 1) * FAN, n); ++i) best.offer(squared(sorted[i] - query), order[i]);
  };
  const int own = min(places[rank], n - 1) / FAN;  // It goes first, so that the bound is tight for the rest.
  visit(own);
  for (int branch = 0; branch < branch_count; ++branch) {
    if (squared_to(branches[branch], query) > best.distance(2)) continue;
    for (int leaf = branch * FAN; leaf < (branch + 1) * FAN; ++leaf)
      if (leaf != own && squared_to(leaves[leaf], query) <= best.distance(2)) visit(leaf);
  }
  indices[q] = make_int3((int)best.keys[0], (int)best.keys[1], (int)best.keys[2]);
  distances[q] = make_float3(best.distance(0), best.distance(1), best.distance(2));
}
