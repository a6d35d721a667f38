// Kernels whose blocks work together, or with the kernel ahead.

#define KERNEL extern "C" __global__ void

/// The last block to finish adds up the others' numbers, as digits in order.
KERNEL lastBlockSums(unsigned *counter, volatile int *parts, int *out) {
  parts[blockIdx.x] = blockIdx.x + 1;
  __threadfence();
  if (atomicInc(counter, gridDim.x - 1) != gridDim.x - 1)
    return;
  out[0] = 0;
  for (int block = 0; block < gridDim.x; ++block)
    out[0] = out[0] * 10 + parts[block];
  out[1] = blockIdx.x;
}

KERNEL greatest(int *most, int *before) {
  before[threadIdx.x] = atomicMax(most + threadIdx.x % 2, 7 - int(threadIdx.x));
}

KERNEL lastWord(int *out, int words) {
  extern __shared__ int dynamic[];
  dynamic[words - 1 - threadIdx.x] = threadIdx.x;
  __syncthreads();
  out[threadIdx.x] = dynamic[words - 1 - (threadIdx.x ^ 1)];
}

/// Reads `early` before it waits for the kernel ahead, and `late` after that.
KERNEL dependent(const volatile int *early, const int *late, int *out) {
  int first = *early;
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
  *out = first + *late;
}
