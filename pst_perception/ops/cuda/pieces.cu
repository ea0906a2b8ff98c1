// The pieces of a range image, by union-find. A thread has one pixel. A parent never has a higher number than its child,
// so a piece's root is its first pixel, in whatever order the threads run.

__device__ __forceinline__ int root(const volatile int* parents, int pixel) {
  for (int parent; (parent = parents[pixel]) != pixel;) pixel = parent;
  return pixel;
}

__device__ __forceinline__ void unite(int* parents, int a, int b) {
  while ((a = root(parents, a)) != (b = root(parents, b))) {
    const int low = min(a, b), high = max(a, b);
    a = atomicMin(parents + high, low), b = low;
    if (a == high) return;  // Otherwise another thread gave it a parent first, which is still to be united.
  }
}

// Each pixel begins as its own parent, and looks at the four neighbours that come before it.
KERNEL void join_pixels(
    const int* __restrict__ labels, const float* __restrict__ ranges, int* parents, int height, int width, float gap,
    float share) {
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel >= height * width || labels[pixel] < 0) return;
  for (int neighbour = 0; neighbour < 4; ++neighbour) {
    const int row = pixel / width + neighbour / 3 - 1, column = pixel % width + neighbour % 3 - 1;
    const int other = row * width + column;
    if (row < 0 || column < 0 || column >= width || labels[other] != labels[pixel]) continue;
    const float near = min(ranges[pixel], ranges[other]), far = max(ranges[pixel], ranges[other]);
    if (far - near < __fadd_rn(gap, __fmul_rn(share, far))) unite(parents, pixel, other);
  }
}

KERNEL void number_pieces(const int* __restrict__ labels, const int* parents, int* __restrict__ pieces, int pixels) {
  const int pixel = blockIdx.x * blockDim.x + threadIdx.x;
  if (pixel < pixels) pieces[pixel] = labels[pixel] < 0 ? 0 : 1 + root(parents, pixel);
}
