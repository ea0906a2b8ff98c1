// Farthest point sampling and ball query.

constexpr unsigned ALL_LANES = 0xffffffffu;

// No fused multiply-add: distances must round as the twin's do, or ties would fall differently.
__device__ __forceinline__ float squared_distance(float3 a, float3 b) {
  const float x = a.x - b.x, y = a.y - b.y, z = a.z - b.z;
  return __fadd_rn(__fadd_rn(__fmul_rn(x, x), __fmul_rn(y, y)), __fmul_rn(z, z));
}

// The warp's farthest candidate, as (distance bits, index), with the lowest index among equals.
// Non-negative floats order as their bits do.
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

// One block samples one cloud, with one barrier a step. Each thread holds HELD points in registers;
// points past those stay in global memory, with their distances in `spill` (F, N).
template <int HELD>
__global__ void __launch_bounds__(1024) farthest_points(
    const float3* __restrict__ points, float* __restrict__ spill, int* __restrict__ chosen, int n, int count) {
  __shared__ uint2 candidates[2][32];  // Steps alternate, so a fast warp can't overwrite what a slow one reads.
  points += (size_t)blockIdx.x * n;
  chosen += (size_t)blockIdx.x * count;
  const size_t spill_start = (size_t)blockIdx.x * n;
  const int lane = threadIdx.x % 32, first_spilled = HELD * blockDim.x + threadIdx.x;
  const float infinity = __int_as_float(0x7f800000);

  float3 own[HELD];
  float nearest[HELD];
#pragma unroll
  for (int h = 0; h < HELD; ++h) {
    const int i = h * blockDim.x + threadIdx.x;
    own[h] = points[i < n ? i : 0];  // A copy of point 0 is at distance 0 and loses every tie to it.
    nearest[h] = infinity;
  }
  for (int i = first_spilled; i < n; i += blockDim.x) spill[spill_start + i] = infinity;
  if (threadIdx.x == 0) chosen[0] = 0;

  unsigned last = 0;
  for (int step = 1; step < count; ++step) {
    const float3 newest = points[last];
    uint2 best = make_uint2(0, threadIdx.x);
#pragma unroll
    for (int h = 0; h < HELD; ++h) {
      nearest[h] = fminf(nearest[h], squared_distance(own[h], newest));
      const unsigned bits = __float_as_uint(nearest[h]);
      if (bits > best.x) best = make_uint2(bits, h * blockDim.x + threadIdx.x);
    }
    for (int i = first_spilled; i < n; i += blockDim.x) {
      const float distance = fminf(spill[spill_start + i], squared_distance(points[i], newest));
      spill[spill_start + i] = distance;
      if (__float_as_uint(distance) > best.x) best = make_uint2(__float_as_uint(distance), i);
    }
    best = warp_farthest(best);
    if (lane == 0) candidates[step & 1][threadIdx.x / 32] = best;
    __syncthreads();
    best = warp_farthest(lane < blockDim.x / 32 ? candidates[step & 1][lane] : make_uint2(0, ~0u));
    last = min(best.y, n - 1u);  // Only coordinates that aren't finite could let a filler win.
    if (threadIdx.x == 0) chosen[step] = last;
  }
}

// One warp fills one ball, looking at 32 points at a time.
__global__ void ball_query(
    const float3* __restrict__ points, const float3* __restrict__ anchors, const int* __restrict__ tubes,
    int* __restrict__ out, int balls, int n, int m, int length, int k, float r2) {
  const int ball = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32, lane = threadIdx.x % 32;
  if (ball >= balls) return;
  const float3 anchor = anchors[ball / length];
  points += (size_t)tubes[ball / length / m * length + ball % length] * n;
  out += (size_t)ball * k;

  int found = 0, first = -1;
  for (int start = 0; start < n && found < k; start += 32) {
    const int i = start + lane;
    const bool inside = i < n && squared_distance(points[i], anchor) < r2;
    const unsigned hits = __ballot_sync(ALL_LANES, inside);
    const int place = found + __popc(hits & ((1u << lane) - 1));
    if (inside && place < k) out[place] = i;
    if (!found && hits) first = start + __ffs(hits) - 1;
    found += __popc(hits);
  }
  for (int place = found + lane; place < k; place += 32) out[place] = first;
}
