// Runs the float32 Box-Muller transform on the words first + i * step, against double arithmetic.
using namespace gpugauss;

// An LCG whose next word is `word`: with a multiplier of 1, only two shifts need undoing.
GPUGAUSS_INLINE Lcg about_to_give(u64 word) {
  u64 mixed = word ^ word >> 48, high = mixed ^ mixed >> 32;
  return {{0, 0, (u32)high, (u32)(high >> 32)}, {}, {1, 0}};
}

// Each thread writes its largest error, and its counts of samples, zeros and non-finite values.
extern "C" __global__ void sweep(u64 first, u64 step, u64 count, double* results) {
  u64 thread = blockIdx.x * blockDim.x + threadIdx.x;
  double error = 0, seen = 0, zeros = 0, non_finite = 0;
  for (u64 i = thread; i < count; i += gridDim.x * blockDim.x) {
    u64 word = first + i * step;
    Lcg lcg = about_to_give(word);
    float z[2];
    BoxMuller<float>{}.generate(lcg, Context{}, z);
    double radius = sqrt(-2 * log(((double)(word >> 23) + .5) * 0x1p-41));
    double angle = ((double)(word & 0x7fffff) + .5) * (6.283185307179586 * 0x1p-23);
    double exact[] = {radius * cos(angle), radius * sin(angle)};
    for (int j = 0; j < 2; ++j) {
      error = fmax(error, fabs(z[j] - exact[j]));
      seen += 1;
      zeros += z[j] == 0;
      non_finite += !(fabs(z[j]) < 100);
    }
  }
  double* mine = results + 4 * thread;
  mine[0] = error, mine[1] = seen, mine[2] = zeros, mine[3] = non_finite;
}
