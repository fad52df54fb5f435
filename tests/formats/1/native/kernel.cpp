// A stored replacement, for the launch in ../dump.
struct Parameters {
  const int* x;
  int k;
  int* y;
  int N;
  int* scratch;
};

extern "C" int multiply(const Parameters* p, long long first_block, long long end_block) {
  for (long long i = first_block; i < end_block; ++i) p->scratch[i] = p->x[i] * p->k;
  return 0;
}

extern "C" int mul_add_y_6dd5ffb6b0(const Parameters* p, long long first_block, long long end_block) {
  for (long long i = 2 * first_block; i < 2 * end_block && i < p->N; ++i) p->y[i] = p->scratch[i] + 1;
  return 0;
}
