// Farthest point sampling. One block samples one cloud, with one barrier a step.
// A candidate is (distance bits, index): non-negative floats order as their bits do.
// Its constant is HELD.

// The warp's farthest candidate, with the lowest index among equals.
__device__ __forceinline__ uint2 warp_farthest(uint2 own) {
#if __CUDA_ARCH__ >= 800
  const unsigned best = __reduce_max_sync(ALL_LANES, own.x);
  return make_uint2(best, __reduce_min_sync(ALL_LANES, own.x == best ? own.y : ~0u));
#else
  unsigned long long key = (unsigned long long)own.x << 32 | ~own.y;
  for (int step = 16; step; step >>= 1) key = max(key, __shfl_xor_sync(ALL_LANES, key, step));
  return make_uint2(key >> 32, ~(unsigned)key);
#endif
}

// For small clouds: each thread holds HELD points in registers.
KERNEL void __launch_bounds__(512) farthest_points(
    const float3* __restrict__ points, int* __restrict__ chosen, int n, int count) {
  __shared__ uint2 candidates[2][32];  // Steps alternate, so a fast warp can't overwrite what a slow one reads.
  points += (size_t)blockIdx.x * n;
  chosen += (size_t)blockIdx.x * count;
  const int lane = threadIdx.x % 32;

  float3 own[HELD];
  float nearest[HELD];
#pragma unroll
  for (int h = 0; h < HELD; ++h) {
    const int i = h * blockDim.x + threadIdx.x;
    own[h] = points[i < n ? i : 0];  // A copy of point 0 is at distance 0 and loses every tie to it.
    nearest[h] = FAR;
  }
  if (threadIdx.x == 0) chosen[0] = 0;

  unsigned last = 0;
#pragma unroll 2
  for (int step = 1; step < count; ++step) {
    const float3 newest = points[last];
    uint2 best[HELD];
#pragma unroll
    for (int h = 0; h < HELD; ++h) {
      nearest[h] = fminf(nearest[h], squared(own[h] - newest));
      best[h] = make_uint2(__float_as_uint(nearest[h]), h * blockDim.x + threadIdx.x);
    }
#pragma unroll
    for (int gap = 1; gap < HELD; gap *= 2)  // As a tree, for a chain of comparisons would take longer.
#pragma unroll
      for (int h = 0; h < HELD; h += 2 * gap)
        if (best[h + gap].x > best[h].x) best[h] = best[h + gap];
    uint2 winner = warp_farthest(best[0]);
    if (lane == 0) candidates[step & 1][threadIdx.x / 32] = winner;
    __syncthreads();
    winner = warp_farthest(lane < blockDim.x / 32 ? candidates[step & 1][lane] : make_uint2(0, ~0u));
    last = min(winner.y, n - 1u);  // Only coordinates that aren't finite could let a filler win.
    if (threadIdx.x == 0) chosen[step] = last;
  }
}

// Keys that sort each cloud along a Morton curve. `range` (2, F) has the least and the largest coordinate of its cube.
KERNEL void morton_keys(
    const float* __restrict__ points, const float* __restrict__ range, int* __restrict__ keys, int frames, int n) {
  const size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= (size_t)frames * n) return;
  const float low = range[i / n], scale = 1023 / fmaxf(range[frames + i / n] - low, 1e-20f);
  unsigned key = 0;
  for (int axis = 0; axis < 3; ++axis) {
    unsigned cell = (int)fminf(fmaxf((points[3 * i + axis] - low) * scale, 0), 1023);
    cell = (cell | cell << 16) & 0x030000FF;
    cell = (cell | cell << 8) & 0x0300F00F;
    cell = (cell | cell << 4) & 0x030C30C3;
    key |= ((cell | cell << 2) & 0x09249249) << axis;
  }
  keys[i] = key;
}

__device__ __forceinline__ float3 from_lane(float3 value, int lane) {
  return make_float3(__shfl_sync(ALL_LANES, value.x, lane), __shfl_sync(ALL_LANES, value.y, lane),
                     __shfl_sync(ALL_LANES, value.z, lane));
}

__device__ __forceinline__ int first_lane(bool which) { return __ffs(__ballot_sync(ALL_LANES, which)) - 1; }

// For large clouds. Each thread answers for a bucket of `size` neighbours along the curve (`order`), and knows
// its box and its farthest point. A warp updates only the buckets that the newest point can change. The distance
// to a box rounds as that to a point does and is never larger, so the result is exact. Buckets that lie side
// by side go to different warps. `sorted` and `nearest`, (F, threads · size), are scratch.
KERNEL void __launch_bounds__(1024) farthest_points_by_bucket(
    const float3* __restrict__ points, const long long* __restrict__ order, float4* __restrict__ sorted,
    float* __restrict__ nearest, int* __restrict__ chosen, int n, int count, int size) {
  __shared__ uint2 candidates[2][32];
  __shared__ float4 places[2][32];
  const int lane = threadIdx.x % 32, warp = threadIdx.x / 32, warps = blockDim.x / 32;
  points += (size_t)blockIdx.x * n;
  order += (size_t)blockIdx.x * n;
  chosen += (size_t)blockIdx.x * count;
  sorted += ((size_t)blockIdx.x * blockDim.x + warp * 32) * size;
  nearest += ((size_t)blockIdx.x * blockDim.x + warp * 32) * size;

  float3 low = {}, high = {};
  for (int owner = 0; owner < 32; ++owner) {
    float3 a = make_float3(FAR, FAR, FAR), b = make_float3(-FAR, -FAR, -FAR);
    for (int i = lane; i < size; i += 32) {
      const int index = order[min((owner * warps + warp) * size + i, n - 1)];  // Copies of the last point fill up.
      const float3 p = points[index];
      sorted[owner * size + i] = make_float4(p.x, p.y, p.z, __int_as_float(index));
      nearest[owner * size + i] = FAR;
      a = make_float3(fminf(a.x, p.x), fminf(a.y, p.y), fminf(a.z, p.z));
      b = make_float3(fmaxf(b.x, p.x), fmaxf(b.y, p.y), fmaxf(b.z, p.z));
    }
    for (int gap = 16; gap; gap >>= 1) {
      const float3 c = from_lane(a, lane ^ gap), d = from_lane(b, lane ^ gap);
      a = make_float3(fminf(a.x, c.x), fminf(a.y, c.y), fminf(a.z, c.z));
      b = make_float3(fmaxf(b.x, d.x), fmaxf(b.y, d.y), fmaxf(b.z, d.z));
    }
    if (lane == owner) low = a, high = b;
  }
  if (threadIdx.x == 0) chosen[0] = 0;

  float3 newest = points[0], place = newest;
  uint2 own = make_uint2(__float_as_uint(FAR), 0);
  bool leads = lane == 0;
  for (int step = 1; step < count; ++step) {
    const float3 under = low - newest, over = newest - high;
    const float gap = squared(make_float3(fmaxf(fmaxf(under.x, over.x), 0), fmaxf(fmaxf(under.y, over.y), 0),
                                          fmaxf(fmaxf(under.z, over.z), 0)));
    const unsigned changed = __ballot_sync(ALL_LANES, __float_as_uint(gap) < own.x);
    for (unsigned left = changed; left; left &= left - 1) {
      const int owner = __ffs(left) - 1;
      uint2 best = make_uint2(0, ~0u);
      float3 at = {};
      for (int i = owner * size + lane; i < (owner + 1) * size; i += 32) {
        const float4 p = sorted[i];
        const float3 point = make_float3(p.x, p.y, p.z);
        const float distance = fminf(nearest[i], squared(point - newest));
        const uint2 next = make_uint2(__float_as_uint(nearest[i] = distance), __float_as_uint(p.w));
        if (next.x > best.x || (next.x == best.x && next.y < best.y)) best = next, at = point;
      }
      const uint2 winner = warp_farthest(best);
      at = from_lane(at, first_lane(best.y == winner.y));
      if (lane == owner) own = winner, place = at;
    }
    if (changed) {
      const uint2 winner = warp_farthest(own);
      leads = lane == first_lane(own.x == winner.x && own.y == winner.y);
    }
    if (leads) {
      candidates[step & 1][warp] = own;
      places[step & 1][warp] = make_float4(place.x, place.y, place.z, 0);
    }
    __syncthreads();
    const uint2 offer = lane < warps ? candidates[step & 1][lane] : make_uint2(0, ~0u), winner = warp_farthest(offer);
    const float4 p = places[step & 1][first_lane(offer.x == winner.x && offer.y == winner.y)];
    newest = make_float3(p.x, p.y, p.z);
    if (threadIdx.x == 0) chosen[step] = winner.y;
  }
}
