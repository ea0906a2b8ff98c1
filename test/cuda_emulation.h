// Enough of CUDA for g++ to run our kernels. A block's threads are fibers, which change only where they must wait.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <utility>

#define KERNEL
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static

struct float3 { float x, y, z; };
struct alignas(16) float4 { float x, y, z, w; };
struct int3 { int x, y, z; };
struct alignas(8) uint2 { unsigned x, y; };
struct dim2 { unsigned x, y; };
inline float3 make_float3(float x, float y, float z) { return {x, y, z}; }
inline float4 make_float4(float x, float y, float z, float w) { return {x, y, z, w}; }
inline int3 make_int3(int x, int y, int z) { return {x, y, z}; }
inline uint2 make_uint2(unsigned x, unsigned y) { return {x, y}; }
template <class To, class From> To bits(From from) { To to{}; memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From)); return to; }
inline float __int_as_float(int i) { return bits<float>(i); }
inline unsigned __float_as_uint(float f) { return bits<unsigned>(f); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline int __popc(unsigned u) { return __builtin_popcount(u); }
inline int __ffs(unsigned u) { return __builtin_ffs(u); }
inline void atomicAdd(float* to, float value) { *to += value; }
inline int atomicMin(int* to, int value) { return std::exchange(*to, value < *to ? value : *to); }
template <class T> T min(T a, T b) { return a < b ? a : b; }
template <class T> T max(T a, T b) { return a < b ? b : a; }

static dim2 threadIdx, blockIdx, blockDim, gridDim;

namespace emulation {
enum State { NEW, READY, IN_COLLECTIVE, AT_BARRIER, DONE };
struct Fiber { jmp_buf resume; State state; int line; uint64_t offer, heard[32]; char stack[1 << 14]; };
static Fiber fibers[1024], *current;
static jmp_buf scheduler;
static sigjmp_buf failure;
static const char* problem;
static void (*body)();

[[noreturn]] inline void fail(const char* what) { problem = what; siglongjmp(failure, 1); }
inline void wait(State state, int line) {
  current->state = state, current->line = line;
  if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}
inline const uint64_t* exchange(unsigned mask, uint64_t offer, int line) {
  if (mask != ~0u) fail("a collective of part of a warp");
  current->offer = offer;
  wait(IN_COLLECTIVE, line);
  return current->heard;
}
template <class Combine> unsigned reduce(const uint64_t* offers, unsigned result, Combine combine) {
  for (int lane = 0; lane < 32; ++lane) result = combine(result, (unsigned)offers[lane], lane);
  return result;
}

[[gnu::noinline]] inline void step(int thread) {
  current = fibers + thread, threadIdx = {thread % blockDim.x, thread / blockDim.x};
  if (_setjmp(scheduler)) return;
  if (current->state == READY) _longjmp(current->resume, 1);
  static ucontext_t context;
  if (!context.uc_stack.ss_size) getcontext(&context);
  context.uc_stack.ss_sp = current->stack, context.uc_stack.ss_size = sizeof current->stack;
  makecontext(&context, [] { body(), wait(DONE, 0); }, 0);
  setcontext(&context);
}
// Whether the threads from `first` to `last` all wait in `state`, at one line. It fails if only some do.
inline bool all_wait(int first, int last, State state, const char* otherwise) {
  int waiting = 0;
  for (int i = first; i < last; ++i) waiting += fibers[i].state == state;
  for (int i = first; i < last && waiting; ++i)
    if (fibers[i].state != state || fibers[i].line != fibers[first].line) fail(otherwise);
  for (int i = first; i < last && waiting; ++i) fibers[i].state = READY;
  return waiting;
}
// Each warp runs up to the next barrier before another starts: the order that shows a missing barrier best.
inline void run_block(int threads) {
  for (int i = 0; i < 1024; ++i) fibers[i].state = i < threads ? NEW : DONE;
  do {
    for (int warp = 0; warp < threads; warp += 32)
      for (bool goes_on = true; goes_on;) {
        for (int i = warp; i < warp + 32; ++i)
          if (fibers[i].state <= READY) step(i);
        goes_on = all_wait(warp, warp + 32, IN_COLLECTIVE, "a collective of part of a warp");
        for (int i = 0; i < 32 * 32 && goes_on; ++i) fibers[warp + i / 32].heard[i % 32] = fibers[warp + i % 32].offer;
      }
  } while (all_wait(0, threads, AT_BARRIER, "a divergent barrier"));
}

struct Argument { uint64_t value, value_size, bytes; };  // A tensor's value is its address, and `bytes` its size.
static Argument* arguments;
static int argument_count;
template <class... Types, size_t... I> void apply(void (*kernel)(Types...), std::index_sequence<I...>) {
  if (argument_count != sizeof...(I) || ((arguments[I].value_size != sizeof(Types)) || ...)) fail("wrong arguments");
  kernel(bits<Types>(arguments[I].value)...);
}
template <class... Types> void call(void (*kernel)(Types...)) { apply(kernel, std::index_sequence_for<Types...>()); }

// Tensors are copied between pages that can't be touched, up against the upper or the lower ones.
inline const char* launch(void (*kernel)(), dim2 grid, dim2 block, Argument* given, int count, bool upper) {
  constexpr size_t PAGE = 1 << 16, GUARD = 1 << 24;
  static Argument guarded[32];
  static char* regions[32];
  for (int i = 0; i < count; ++i) {
    guarded[i] = given[i];
    if (!given[i].bytes) continue;
    const size_t size = (given[i].bytes + PAGE - 1) / PAGE * PAGE;
    regions[i] = (char*)mmap(0, size + 2 * GUARD, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(regions[i] + GUARD, size, PROT_READ | PROT_WRITE);
    guarded[i].value = (uint64_t)memcpy(regions[i] + GUARD + upper * (size - given[i].bytes), (void*)given[i].value, given[i].bytes);
  }
  struct sigaction handler = {}, segmentation, illegal;
  handler.sa_handler = [](int number) { fail(number == SIGSEGV ? "an access out of bounds" : "an index out of bounds"); };
  sigaction(SIGSEGV, &handler, &segmentation), sigaction(SIGILL, &handler, &illegal);
  body = kernel, arguments = guarded, argument_count = count, gridDim = grid, blockDim = block, problem = nullptr;
  if (!sigsetjmp(failure, 1)) {
    if (block.x * block.y > 1024) fail("too large a block");
    for (blockIdx.y = 0; blockIdx.y < grid.y; ++blockIdx.y)
      for (blockIdx.x = 0; blockIdx.x < grid.x; ++blockIdx.x) run_block(block.x * block.y);
  }
  sigaction(SIGSEGV, &segmentation, 0), sigaction(SIGILL, &illegal, 0);
  for (int i = 0; i < count; ++i) {
    if (!given[i].bytes) continue;
    memcpy((void*)given[i].value, (void*)guarded[i].value, given[i].bytes);
    munmap(regions[i], (given[i].bytes + PAGE - 1) / PAGE * PAGE + 2 * GUARD);
  }
  return problem;
}
}  // namespace emulation

#define __syncthreads() emulation::wait(emulation::AT_BARRIER, __LINE__)
#define __shfl_sync(mask, value, lane) bits<decltype(+(value))>(emulation::exchange(mask, bits<uint64_t>(value), __LINE__)[(lane) & 31])
#define __shfl_xor_sync(mask, value, gap) __shfl_sync(mask, value, threadIdx.x ^ (gap))
#define REDUCE(mask, value, start, combined) emulation::reduce(emulation::exchange(mask, value, __LINE__), start, [](unsigned a, unsigned b, int lane) { return combined; })
#define __ballot_sync(mask, which) REDUCE(mask, bool(which), 0, a | b << lane)
#define __reduce_max_sync(mask, value) REDUCE(mask, value, 0, max(a, b))
#define __reduce_min_sync(mask, value) REDUCE(mask, value, ~0u, min(a, b))
