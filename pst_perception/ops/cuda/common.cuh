// Put before every .cu file. The constants that choose a kernel's variant come between the two; see kernels.py.

#ifndef KERNEL
#define KERNEL extern "C" __global__
#endif

enum Combine { OFFSET_ONLY, ADD, PRODUCT };
enum Pool { SUM, MEAN, MAX };

constexpr unsigned ALL_LANES = 0xffffffffu;
#define FAR __int_as_float(0x7f800000)

__device__ __forceinline__ float3 operator-(float3 a, float3 b) {
  return make_float3(a.x - b.x, a.y - b.y, a.z - b.z);
}

// No fused multiply-add: distances must round as the twin's do, or ties would fall differently.
__device__ __forceinline__ float squared(float3 d) {
  return __fadd_rn(__fadd_rn(__fmul_rn(d.x, d.x), __fmul_rn(d.y, d.y)), __fmul_rn(d.z, d.z));
}
