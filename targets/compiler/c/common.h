/* The four memory spaces of a network. Each must start on a multiple of 128 bytes. */
struct network_memory {
  void *arena;           /* NETWORK_ARENA_BYTES of working memory, kept from one partition to the next */
  const void *constants; /* NETWORK_CONSTANTS_BYTES: the content of the .constants file */
  const float *image;    /* NETWORK_IMAGE_BYTES: FP32, by image, channel, row and column, scaled as the model expects */
  float *results;        /* NETWORK_RESULTS_BYTES: the model's outputs, in FP32, where network_results says */
};

/* Run the partitions in order, each on its own unit and all on the same memory. `here` marks this header's. */
static const struct network_partition {
  const char *unit;
  int here, first_step, stop_step;
} network_partitions[NETWORK_PARTITIONS] = {NETWORK_PARTITION_ROWS};

static const struct network_result {
  unsigned long first_float, floats;
} network_results[NETWORK_RESULTS] = {NETWORK_RESULT_ROWS};
