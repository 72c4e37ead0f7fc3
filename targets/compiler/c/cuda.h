#include NETWORK_KERNELS

#define NETWORK_STORAGE static __managed__
#ifndef NETWORK_LAUNCH
#define NETWORK_LAUNCH(kernel, blocks, threads, ...) kernel<<<blocks, threads>>>(__VA_ARGS__)
#endif
#define NETWORK_AT(type, space, start) (type *)((char *)memory->space + start)

/* Runs one of this unit's partitions, on memory that the GPU can reach, and returns 0 on success. */
static inline int network_run(const struct network_memory *memory, int partition) {
  if (partition < 0 || partition >= NETWORK_PARTITIONS || !network_partitions[partition].here) return -1;
  for (int step = network_partitions[partition].first_step; step < network_partitions[partition].stop_step; step++)
    switch (step) { NETWORK_STEP_CASES }
  return cudaGetLastError() || cudaDeviceSynchronize();
}
