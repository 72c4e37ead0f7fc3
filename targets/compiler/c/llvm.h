#define NETWORK_STORAGE static

/* The object was made by TVM, and these are the few parts of TVM's run time that it needs. */
struct network_tensor {
  const void *data;
  int device, device_id, axes;
  unsigned char code, bits;
  short lanes;
  long long *shape, *strides, offset;
};
struct network_value {
  int type, padding;
  union {
    long long number;
    void *pointer;
  } as;
};
struct network_team {
  void *sync;
  int tasks;
};
typedef int (*network_task)(int, struct network_team *, void *);

#ifdef __cplusplus
extern "C" {
#endif
extern int __tvm_ffi_network(void *, struct network_value *, int, struct network_value *);
extern int (*__TVMBackendParallelLaunch)(network_task, void *, int);
__attribute__((weak)) void TVMFFIErrorSetRaisedFromCStrParts(void) {}
#ifdef __cplusplus
}
#endif

/* Each kernel is cut into this many tasks, which run side by side if the program is built with -fopenmp. */
#ifndef NETWORK_TASKS
#define NETWORK_TASKS 4
#endif

static int network_launch(network_task task, void *data, int suggested) {
  struct network_team team = {0, NETWORK_TASKS};
  int failed = 0;
  (void)suggested;
#ifdef _OPENMP
#pragma omp parallel for reduction(| : failed)
#endif
  for (int index = 0; index < NETWORK_TASKS; index++) failed |= task(index, &team, data);
  return failed;
}

/* Runs one of this unit's partitions, and returns 0 on success. Each thread needs 4 MB of stack. */
static inline int network_run(const struct network_memory *memory, int partition) {
  enum { INTEGER = 1, TENSOR = 7 };
  const void *spaces[4] = {memory->arena, memory->constants, memory->image, memory->results};
  long long bytes[4] = {NETWORK_ARENA_BYTES, NETWORK_CONSTANTS_BYTES, NETWORK_IMAGE_BYTES, NETWORK_RESULTS_BYTES};
  struct network_tensor tensors[4];
  struct network_value arguments[6] = {{0, 0, {0}}}, returned = {0, 0, {0}};
  if (partition < 0 || partition >= NETWORK_PARTITIONS || !network_partitions[partition].here) return -1;
  for (int index = 0; index < 4; index++) {
    struct network_tensor tensor = {spaces[index], 1, 0, 1, 1, 8, 1, &bytes[index], 0, 0};
    tensors[index] = tensor;
    arguments[index].type = TENSOR;
    arguments[index].as.pointer = &tensors[index];
  }
  arguments[4].type = arguments[5].type = INTEGER;
  arguments[4].as.number = network_partitions[partition].first_step;
  arguments[5].as.number = network_partitions[partition].stop_step;
  __TVMBackendParallelLaunch = network_launch;
  return __tvm_ffi_network(0, arguments, 6, &returned);
}
