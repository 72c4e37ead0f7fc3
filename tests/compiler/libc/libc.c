#include <stdio.h>
#include <stdlib.h>

enum { OPEN_AT = 56, CLOSE = 57, READ = 63, WRITE = 64, EXIT = 93, HERE = -100, NEW_FILE = 01101 };

static long call(long number, long a, long b, long c, long d) {
#ifdef __hexagon__
  register long n __asm__("r6") = number, w __asm__("r0") = a, x __asm__("r1") = b, y __asm__("r2") = c, z __asm__("r3") = d;
  __asm__ volatile("trap0(#1)" : "+r"(w) : "r"(n), "r"(x), "r"(y), "r"(z) : "memory");
#else
  register long n __asm__("x8") = number, w __asm__("x0") = a, x __asm__("x1") = b, y __asm__("x2") = c, z __asm__("x3") = d;
  __asm__ volatile("svc 0" : "+r"(w) : "r"(n), "r"(x), "r"(y), "r"(z) : "memory");
#endif
  return w;
}

int main(int, char **);
void start(long *stack) { exit(main(stack[0], (char **)(stack + 1))); }
#ifdef __hexagon__
__asm__(".text\n.globl _start\n_start: r0 = r29\n r29 = and(r29, #-8)\n call start");
#else
__asm__(".text\n.globl _start\n_start: mov x0, sp\n bl start");
#endif

void exit(int status) { for (;;) call(EXIT, status, 0, 0, 0); }
int atoi(const char *text) { int n = 0; while (*text) n = 10 * n + *text++ - '0'; return n; }
int __hexagon_divsi3(int a, int b) { return (int)((float)a / b); } /* exact for the small counts here */
void *memcpy(void *to, const void *from, size_t n) { while (n--) ((char *)to)[n] = ((const char *)from)[n]; return to; }
void *memset(void *to, int value, size_t n) { while (n--) ((char *)to)[n] = value; return to; }

FILE *fopen(const char *path, const char *mode) {
  long file = call(OPEN_AT, HERE, (long)path, *mode == 'w' ? NEW_FILE : 0, 0644);
  return file < 0 ? 0 : (FILE *)file;
}
int fclose(FILE *file) { return call(CLOSE, (long)file, 0, 0, 0); }
size_t fread(void *to, size_t size, size_t count, FILE *file) {
  return call(READ, (long)file, (long)to, size * count, 0) == (long)(size * count) ? count : 0;
}
size_t fwrite(const void *from, size_t size, size_t count, FILE *file) {
  return call(WRITE, (long)file, (long)from, size * count, 0) == (long)(size * count) ? count : 0;
}
int fputs(const char *text, FILE *file) { while (*text) fwrite(text++, 1, 1, file); return 0; }
