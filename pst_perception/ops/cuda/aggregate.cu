// Gather, combine and pool, and its gradient. A thread owns WIDTH adjacent channels of a ball, so the
// balls x neighbours x channels tensor never exists. threadIdx.x runs over channels, threadIdx.y over balls.
// Its constants are COMBINE, POOL and WIDTH.

template <typename T>
struct alignas(sizeof(T) * WIDTH) Pack {
  T at[WIDTH];
};

template <typename T>
__device__ __forceinline__ Pack<T> load(const T* from) {
  return *reinterpret_cast<const Pack<T>*>(from);
}

template <typename T>
__device__ __forceinline__ void store(T* to, Pack<T> pack) {
  *reinterpret_cast<Pack<T>*>(to) = pack;
}

// Where the frame that a ball reads begins, in points.
__device__ __forceinline__ size_t frame_start(const int* tubes, int ball, int n, int m, int length) {
  return (size_t)tubes[ball / length / m * length + ball % length] * n;
}

KERNEL void aggregate(
    const float3* __restrict__ points, const float3* __restrict__ anchors, const int* __restrict__ tubes,
    const int* __restrict__ neighbours, const float* __restrict__ weight, const float* __restrict__ features,
    unsigned char* __restrict__ winners, float* __restrict__ out,
    int balls, int n, int m, int length, int k, int channels) {
  const int ball = blockIdx.x * blockDim.y + threadIdx.y, c = (blockIdx.y * blockDim.x + threadIdx.x) * WIDTH;
  if (ball >= balls || c >= channels) return;
  const auto wx = load(weight + c), wy = load(weight + channels + c),
             wz = load(weight + 2 * channels + c);
  const float3 anchor = anchors[ball / length];
  const size_t frame = frame_start(tubes, ball, n, m, length);
  neighbours += (size_t)ball * k;

  Pack<float> pooled = {}, own = {};
  Pack<unsigned char> winner = {};
  if (neighbours[0] >= 0) {
#pragma unroll 4
    for (int j = 0; j < k; ++j) {
      const size_t i = frame + neighbours[j];
      const float3 d = points[i] - anchor;
      if (COMBINE != OFFSET_ONLY) own = load(features + i * channels + c);
#pragma unroll
      for (int v = 0; v < WIDTH; ++v) {
        float value = wx.at[v] * d.x + wy.at[v] * d.y + wz.at[v] * d.z;
        value = COMBINE == PRODUCT ? value * own.at[v] : value + own.at[v];
        if (POOL != MAX) {
          pooled.at[v] += POOL == MEAN ? value / k : value;
        } else if (j == 0 || value > pooled.at[v]) {
          pooled.at[v] = value;
          winner.at[v] = j;
        }
      }
    }
  }
  store(out + (size_t)ball * channels + c, pooled);
  if (POOL == MAX && winners) store(winners + (size_t)ball * channels + c, winner);
}

// A thread walks over many balls with one channel, and adds up that channel's weight gradient in registers.
KERNEL void aggregate_backward(
    const float3* __restrict__ points, const float3* __restrict__ anchors, const int* __restrict__ tubes,
    const int* __restrict__ neighbours, const float* __restrict__ weight, const float* __restrict__ features,
    const unsigned char* __restrict__ winners, const float* __restrict__ grad,
    float* __restrict__ grad_weight, float* __restrict__ grad_features,
    int balls, int n, int m, int length, int k, int channels) {
  const int c = blockIdx.y * blockDim.x + threadIdx.x;
  if (c >= channels) return;
  const float3 w = make_float3(weight[c], weight[channels + c], weight[2 * channels + c]);
  float3 total = {};
  for (int ball = blockIdx.x * blockDim.y + threadIdx.y; ball < balls; ball += gridDim.x * blockDim.y) {
    const int* members = neighbours + (size_t)ball * k;
    if (members[0] < 0) continue;
    const float3 anchor = anchors[ball / length];
    const size_t frame = frame_start(tubes, ball, n, m, length), place = (size_t)ball * channels + c;
    const float upstream = POOL == MEAN ? grad[place] / k : grad[place];
    const int begin = POOL == MAX ? winners[place] : 0, end = POOL == MAX ? begin + 1 : k;
    for (int j = begin; j < end; ++j) {
      const size_t i = frame + members[j];
      const float3 d = points[i] - anchor;
      float g = upstream;
      if (COMBINE != OFFSET_ONLY)
        atomicAdd(grad_features + i * channels + c,
                  COMBINE == PRODUCT ? g * (w.x * d.x + w.y * d.y + w.z * d.z) : g);
      if (COMBINE == PRODUCT) g *= features[i * channels + c];
      total = make_float3(total.x + g * d.x, total.y + g * d.y, total.z + g * d.z);
    }
  }
  atomicAdd(grad_weight + c, total.x);
  atomicAdd(grad_weight + channels + c, total.y);
  atomicAdd(grad_weight + 2 * channels + c, total.z);
}
