// Enough of CUDA to run our kernels on a CPU. A thread is a thread, and each holds its warp's whole fragments.
#include <algorithm>
#include <barrier>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <thread>
#include <vector>
#define __global__
#define __launch_bounds__(threads)
using half = _Float16;
using uchar = unsigned char;
#define __float2half_rn half
using std::max, std::min;
struct Place { int x; };
thread_local Place blockIdx, threadIdx;
std::barrier block(128);
void __syncthreads() { block.arrive_and_wait(); }

namespace nvcuda::wmma {
struct accumulator; struct matrix_a; struct matrix_b; struct row_major;
enum { mem_row_major };
template <class Role, int M, int N, int K, class T, class Layout = void> struct fragment { T x[256]; };
void fill_fragment(auto &f, auto value) { std::fill(f.x, f.x + 256, value); }
void load_matrix_sync(auto &f, auto *from, int stride) { for (int i = 0; i < 256; i++) f.x[i] = from[i / 16 * stride + i % 16]; }
void store_matrix_sync(auto *to, auto &f, int stride, int) { for (int i = 0; i < 256; i++) to[i / 16 * stride + i % 16] = f.x[i]; }
void mma_sync(auto &d, auto &a, auto &b, auto &c) {
  d = c;
  for (int i = 0; i < 256; i++)
    for (int k = 0; k < 16; k++) d.x[i] += float(a.x[i / 16 * 16 + k]) * float(b.x[k * 16 + i % 16]);
}
}

void launch(int blocks, auto kernel) {
  std::vector<std::jthread> threads;
  for (int thread = 0; thread < 128; thread++)
    threads.emplace_back([=] { threadIdx.x = thread; for (blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) kernel(), __syncthreads(); });
}
#define NETWORK_LAUNCH(kernel, blocks, threads, ...) launch(blocks, [=] { kernel(__VA_ARGS__); })
#define __managed__
#define __shared__ static
int cudaGetLastError() { return 0; }
int cudaDeviceSynchronize() { return 0; }
