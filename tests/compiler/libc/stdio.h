/* As much of the C library as a bundle's example uses, so that running it under qemu needs no cross toolchain. */
#pragma once
#include <stddef.h>
typedef struct file FILE;
#define stderr ((FILE *)2)
FILE *fopen(const char *path, const char *mode);
size_t fread(void *to, size_t size, size_t count, FILE *file);
size_t fwrite(const void *from, size_t size, size_t count, FILE *file);
int fputs(const char *text, FILE *file);
int fclose(FILE *file);
