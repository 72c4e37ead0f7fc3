/* Runs a compiled network with no C library: constants and image on standard input, results on standard output. */
typedef unsigned long size;
struct tensor { void *data; int device, id, axes; unsigned char code, bits; short lanes; long long *shape, *strides, offset; };
struct any { int type, padding; union { long long number; void *pointer; }; };
struct team { void *sync; int tasks; };
enum { INTEGER = 1, TENSOR = 7, READ = 63, WRITE = 64, EXIT = 93 };

extern int __tvm_ffi_network(void *, struct any *, int, struct any *);
extern int (*__TVMBackendParallelLaunch)(int (*)(int, struct team *, void *), void *, int);

static long call(long number, long a, long b, long c) {
#ifdef __hexagon__
  register long n __asm__("r6") = number, x __asm__("r0") = a, y __asm__("r1") = b, z __asm__("r2") = c;
  __asm__ volatile("trap0(#1)" : "+r"(x) : "r"(n), "r"(y), "r"(z) : "memory");
#else
  register long n __asm__("x8") = number, x __asm__("x0") = a, y __asm__("x1") = b, z __asm__("x2") = c;
  __asm__ volatile("svc 0" : "+r"(x) : "r"(n), "r"(y), "r"(z) : "memory");
#endif
  return x;
}

void *memcpy(void *to, const void *from, size n) { while (n--) ((char *)to)[n] = ((const char *)from)[n]; return to; }
void *memset(void *to, int value, size n) { while (n--) ((char *)to)[n] = value; return to; }
int __hexagon_divsi3(int a, int b) { int q = 0; while (a >= b) a -= b, q++; return q; }
void TVMFFIErrorSetRaisedFromCStrParts(void) { call(EXIT, 3, 0, 0); }

/* Three tasks in turn, so that the sharing of work is tested too. */
static int launch(int (*work)(int, struct team *, void *), void *data, int tasks) {
  struct team team = {0, 3};
  return work(2, &team, data) | work(0, &team, data) | work(1, &team, data);
}

static char spaces[4][1 << 22] __attribute__((aligned(128)));
static long long lengths[4] = {LENGTHS};

static void move(long number, long file, int space) {
  for (long done = 0, step; done < (long)lengths[space]; done += step)
    if ((step = call(number, file, (long)spaces[space] + done, lengths[space] - done)) <= 0) call(EXIT, 4, 0, 0);
}

void _start(void) {
  static struct tensor tensors[4];
  static struct any arguments[6], result;
  __TVMBackendParallelLaunch = launch;
  for (int k = 0; k < 4; k++) {
    tensors[k] = (struct tensor){spaces[k], 1, 0, 1, 1, 8, 1, &lengths[k]};
    arguments[k].type = TENSOR, arguments[k].pointer = &tensors[k];
  }
  arguments[4].type = arguments[5].type = INTEGER, arguments[5].number = 1 << 20;
  move(READ, 0, 1), move(READ, 0, 2);
  int status = __tvm_ffi_network(0, arguments, 6, &result);
  move(WRITE, 1, 3);
  call(EXIT, status, 0, 0);
}
