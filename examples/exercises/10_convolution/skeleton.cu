// Convolve each image with a 3x3 filter, taking all that lies outside the image as zero. A block needs a
// border of one element around its tile, so it loads more elements than it has threads.
//
//   surefuse check skeleton.cu --spec spec.fuse --dim B=2,H=20,W=27 --tile W=8,H=8,B=1

constexpr int kTile = 8;
constexpr int kPadded = kTile + 2;

__global__ void convolution(const float* x, const float* filter, float* z, int b, int h, int w) {
  __shared__ float tile[kPadded][kPadded];
  const int first_row = blockIdx.y * kTile;
  const int first_column = blockIdx.x * kTile;
  x += blockIdx.z * h * w;
  z += blockIdx.z * h * w;
  // Fill the whole tile, zeros included. Then let each thread compute one element.
}
