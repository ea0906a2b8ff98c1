// Ball queries and the nearest three points.

// One warp fills one ball. It looks at AHEAD times 32 points at a time, so that their loads overlap.
template <typename Inside>
__device__ __forceinline__ void fill(int* ball, int n, int k, Inside inside) {
  constexpr int AHEAD = 4;
  const int lane = threadIdx.x % 32;
  int found = 0, first = -1;
  for (int block = 0; block < n && found < k; block += 32 * AHEAD) {
    bool hit[AHEAD];
#pragma unroll
    for (int a = 0; a < AHEAD; ++a) hit[a] = inside(min(block + 32 * a + lane, n - 1)) && block + 32 * a + lane < n;
#pragma unroll
    for (int a = 0; a < AHEAD; ++a) {
      const unsigned hits = __ballot_sync(ALL_LANES, hit[a]);
      if (!hits) continue;
      const int start = block + 32 * a, place = found + __popc(hits & ((1u << lane) - 1));
      if (hit[a] && place < k) ball[place] = start + lane;
      if (!found) first = start + __ffs(hits) - 1;
      found += __popc(hits);
    }
  }
  for (int place = found + lane; place < k; place += 32) ball[place] = first;
}

KERNEL void ball_query(
    const float3* __restrict__ points, const float3* __restrict__ anchors, const int* __restrict__ tubes,
    int* __restrict__ out, int balls, int n, int m, int length, int k, float r2) {
  const int ball = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  if (ball >= balls) return;
  const float3 anchor = anchors[ball / length];
  points += (size_t)tubes[ball / length / m * length + ball % length] * n;
  fill(out + (size_t)ball * k, n, k, [&](int i) { return squared(points[i] - anchor) < r2; });
}

KERNEL void window_query(
    const float3* __restrict__ points, const int* __restrict__ times, const float3* __restrict__ anchors,
    const int* __restrict__ anchor_times, const float* __restrict__ r2, int* __restrict__ out,
    int balls, int n, int m, int k) {
  const int ball = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  if (ball >= balls) return;
  const float3 anchor = anchors[ball];
  const int time = anchor_times[ball];
  points += (size_t)(ball / m) * n;
  times += (size_t)(ball / m) * n;
  fill(out + (size_t)ball * k, n, k, [&](int i) { return squared(points[i] - anchor) < r2[abs(times[i] - time)]; });
}

// A thread has one query. Its block passes over the cloud in tiles, through shared memory.
KERNEL void nearest_three(
    const float3* __restrict__ points, const float3* __restrict__ queries, int3* __restrict__ indices,
    float3* __restrict__ distances, int n, int m) {
  constexpr int TILE = 1024, AHEAD = 8;
  __shared__ float4 tile[TILE];
  const int blocks = (m + blockDim.x - 1) / blockDim.x, frame = blockIdx.x / blocks;
  const int q = blockIdx.x % blocks * blockDim.x + threadIdx.x;
  const float3 query = queries[(size_t)frame * m + min(q, m - 1)];
  points += (size_t)frame * n;
  float3 d = make_float3(FAR, FAR, FAR);
  int3 at = {};
  for (int start = 0; start < n; start += TILE) {
    __syncthreads();
    for (int i = threadIdx.x; i < TILE; i += blockDim.x) {
      const float3 p = start + i < n ? points[start + i] : make_float3(FAR, FAR, FAR);
      tile[i] = make_float4(p.x, p.y, p.z, 0);
    }
    __syncthreads();
    for (int block = 0; block < min(TILE, n - start); block += AHEAD) {
      float next[AHEAD], least = FAR;
#pragma unroll
      for (int a = 0; a < AHEAD; ++a) {
        const float4 p = tile[block + a];
        least = fminf(least, next[a] = squared(make_float3(p.x, p.y, p.z) - query));
      }
      if (least >= d.z) continue;
#pragma unroll
      for (int a = 0; a < AHEAD; ++a) {
        const int i = start + block + a;
        if (next[a] < d.x) {
          d = make_float3(next[a], d.x, d.y), at = make_int3(i, at.x, at.y);
        } else if (next[a] < d.y) {
          d = make_float3(d.x, next[a], d.y), at = make_int3(at.x, i, at.y);
        } else if (next[a] < d.z) {
          d.z = next[a], at.z = i;
        }
      }
    }
  }
  if (q < m) indices[(size_t)frame * m + q] = at, distances[(size_t)frame * m + q] = d;
}
