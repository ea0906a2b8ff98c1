// Following the ground outward. A thread has one sector.

KERNEL void follow_ground(
    const float* __restrict__ lowest, const float* __restrict__ rises, int* __restrict__ last, int sectors, int rings,
    float drop) {
  const int sector = blockIdx.x * blockDim.x + threadIdx.x;
  if (sector >= sectors) return;
  int before = -1;
  float ground = 0;
  for (int ring = 0; ring < rings; ++ring) {
    const float height = lowest[sector * rings + ring], limit = rises[(before + 1) * rings + ring];
    if (-limit - drop < height - ground && height - ground < limit) before = ring, ground = height;
    last[sector * rings + ring] = before;
  }
}
