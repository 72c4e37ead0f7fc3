/* Reads an image's tensor and writes the model's outputs, one after another. Both are raw FP32.
 *
 *     example CONSTANTS IMAGE OUTPUTS
 *
 * Where two units share the work, build each unit's example, and run the partitions in order, each by its own unit's.
 * The file SHARED stands for the memory that the units have in common:
 *
 *     example CONSTANTS IMAGE OUTPUTS PARTITION SHARED
 */
#include <stdio.h>
#include <stdlib.h>

#include NETWORK_HEADER

#define ALIGNED __attribute__((aligned(128)))
NETWORK_STORAGE char constants[NETWORK_CONSTANTS_BYTES] ALIGNED;
NETWORK_STORAGE float image[NETWORK_IMAGE_BYTES / 4] ALIGNED;
NETWORK_STORAGE struct {
  char arena[NETWORK_ARENA_BYTES] ALIGNED;
  float results[NETWORK_RESULTS_BYTES / 4] ALIGNED;
} shared;

static void require(int holds, const char *subject, const char *problem) {
  if (holds) return;
  fputs(subject, stderr);
  fputs(problem, stderr);
  exit(2);
}

static void read_whole(const char *path, void *to, size_t bytes) {
  char extra;
  FILE *file = fopen(path, "rb");
  require(file != 0, path, ": cannot be read\n");
  require(fread(to, 1, bytes, file) == bytes && !fread(&extra, 1, 1, file), path, ": is not of the header's size\n");
  fclose(file);
}

int main(int count, char **given) {
  struct network_memory memory = {shared.arena, constants, image, shared.results};
  require(count == 6 || (count == 4 && NETWORK_PARTITIONS == 1), given[0],
          " CONSTANTS IMAGE OUTPUTS [PARTITION SHARED]; the last two are needed if there are several partitions\n");
  int partition = count == 6 ? atoi(given[4]) : 0, is_last = partition == NETWORK_PARTITIONS - 1;
  read_whole(given[1], constants, sizeof constants);
  read_whole(given[2], image, sizeof image);
  if (partition > 0) read_whole(given[5], &shared, sizeof shared);

  require(network_run(&memory, partition) == 0, given[0], ": the partition is not this unit's, or failed\n");

  const char *path = given[is_last ? 3 : 5];
  FILE *file = fopen(path, "wb");
  int written = file && (is_last || fwrite(&shared, 1, sizeof shared, file) == sizeof shared);
  for (int index = 0; written && is_last && index < NETWORK_RESULTS; index++) {
    struct network_result result = network_results[index];
    written = fwrite(shared.results + result.first_float, 4, result.floats, file) == result.floats;
  }
  require(written && fclose(file) == 0, path, ": cannot be written\n");
  return 0;
}
