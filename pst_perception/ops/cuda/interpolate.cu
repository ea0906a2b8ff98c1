// Weighted sums of neighbours' features, and their gradient. A thread has one channel of one row.
// Its constant is BACKWARD.

KERNEL void interpolate(
    float* __restrict__ features, const int* __restrict__ indices, const float* __restrict__ weights,
    float* __restrict__ out, int rows, int n, int m, int k, int channels) {
  const int row = blockIdx.x * blockDim.y + threadIdx.y, c = blockIdx.y * blockDim.x + threadIdx.x;
  if (row >= rows || c >= channels) return;
  features += (size_t)(row / m) * n * channels + c;
  out += (size_t)row * channels + c;
  float value = BACKWARD ? *out : 0;
  for (size_t j = (size_t)row * k; j < (size_t)(row + 1) * k; ++j) {
    float* feature = features + (size_t)indices[j] * channels;
    if (BACKWARD) {
      atomicAdd(feature, weights[j] * value);
    } else {
      value += weights[j] * *feature;
    }
  }
  if (!BACKWARD) *out = value;
}
