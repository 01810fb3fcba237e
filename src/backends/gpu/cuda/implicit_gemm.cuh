// A convolution as a product of pixels (M) by filters (N), in tiles of BM by BN. A tile's rows are
// gathered into shared memory 128 bytes at a time, through a ring of STAGES. Its sum is shared
// between WK warps and between the SPLIT groups of a cluster. A "chunk" is 16 bytes.
// implicit_gemm.cpp defines the shapes, `multiply`, `read_residual` and `write_output`.

constexpr int TM = BM / WM, TN = BN / WN;  // a warp's tile
constexpr int DEPTH = KH * KW * CHUNKS;
constexpr int SLICES = (DEPTH + 7) / 8;
constexpr int STEPS = (SLICES + SPLIT - 1) / SPLIT;
constexpr int COLUMN_TILES = (N + BN - 1) / BN;
constexpr int PASS = THREADS / 8;  // rows that one copy from each thread fills
constexpr int A_COPIES = (BM + PASS - 1) / PASS, B_COPIES = (BN + PASS - 1) / PASS;
constexpr int STAGE_BYTES = (BM + BN) * 128;
constexpr int SUMS_PITCH = BN + 8;

// Chunks are permuted within a row, so that eight rows' same chunks lie in different banks.
FUNCTION uint place(int row, int chunk) { return row * 128 + ((chunk ^ row) & 7) * 16; }

// Writes zeros if the chunk is not `real`.
template <bool kReused>
FUNCTION void copy_chunk(uint to, const void* base, Index chunk, bool real) {
  const uint4* from = (const uint4*)base + (real ? chunk : 0);
  if (kReused) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(real ? 16 : 0));
  } else {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(real ? 16 : 0));
  }
}

struct Gatherer {
  const void* x;
  const void* weights;
  int first_filter;
  int first_slice;
  int pixels;  // of the tile's rows, those that are real
  Index corner[A_COPIES];
  int top[A_COPIES], left[A_COPIES];

  __device__ void aim(Index first_pixel) {
    pixels = M % BM == 0 ? BM : min(M - first_pixel, (Index)BM);
#pragma unroll
    for (int i = 0; i < A_COPIES; ++i) {
      const unsigned pixel = min(first_pixel + THREAD / 8 + i * PASS, (Index)M - 1);
      top[i] = pixel / OW % OH * SH - PH;
      left[i] = pixel % OW * SW - PW;
      corner[i] = (((Index)(pixel / (OH * OW)) * H + top[i]) * W + left[i]) * PITCH;
    }
  }

  __device__ unsigned chunk(int step) const { return (first_slice + step) * 8 + THREAD % 8; }

  __device__ void copy_pixels(uint stage, int step) const {
    const unsigned k = chunk(step), tap = KH * KW == 1 ? 0 : k / CHUNKS;
    const int down = tap / KW * DH, across = tap % KW * DW;
    const Index offset = ((Index)down * W + across) * PITCH + (int)(k - tap * CHUNKS);
#pragma unroll
    for (int i = 0; i < A_COPIES; ++i) {
      const int row = THREAD / 8 + i * PASS;
      const bool inside = !PADDED || ((unsigned)(top[i] + down) < H && (unsigned)(left[i] + across) < W);
      if (BM % PASS != 0 && row >= BM) break;
      copy_chunk<(KW > 1 && CHUNKS < 8)>(stage + place(row, THREAD % 8), x, corner[i] + offset, inside && row < pixels && k < DEPTH);
    }
  }

  __device__ Index filter(int i) const { return (Index)min(first_filter + THREAD / 8 + i * PASS, N - 1) * DEPTH; }

  __device__ void copy_weights(uint stage, int step) const {
#pragma unroll
    for (int i = 0; i < B_COPIES; ++i) {
      const int row = THREAD / 8 + i * PASS;
      if (BN % PASS != 0 && row >= BN) break;
      copy_chunk<false>(stage + place(BM + row, THREAD % 8), weights, filter(i) + chunk(step),
                        chunk(step) < DEPTH && (N % BN == 0 || first_filter + row < N));
    }
  }

  // Brings the weights that the ring has no room for yet into the L2 cache.
  __device__ void prefetch_weights() const {
    for (int step = STAGES - 1 + THREAD % 8; step < STEPS && first_slice + step < SLICES; step += 8) {
#pragma unroll
      for (int i = 0; i < B_COPIES; ++i) {
        asm volatile("prefetch.global.L2 [%0];" ::"l"((const uint4*)weights + filter(i) + (first_slice + step) * 8));
      }
    }
  }
};

// A thread's part of its warp's tile.
struct Sums {
  float value[TM * TN / 32] = {};
  const int lane = THREAD % 32;
  const int row = THREAD / 32 % WM * TM;
  const int column = THREAD / 32 / WM % WN * TN;
  const int share = THREAD / 32 / (WM * WN);

#if UNIT == SCALAR
  FUNCTION float4 load(uint at) {
    float4 v;
    asm volatile("ld.shared.v4.f32 {%0, %1, %2, %3}, [%4];" : "=f"(v.x), "=f"(v.y), "=f"(v.z), "=f"(v.w) : "r"(at));
    return v;
  }

  __device__ void add(uint stage) {
#pragma unroll(TM * TN > 1024 ? 2 : 8)
    for (int k = 0; k < 8 / WK; ++k) {
      float4 b[TN / 8];
#pragma unroll
      for (int j = 0; j < TN / 8; ++j) b[j] = load(stage + place(BM + column + lane % 8, k * WK + share) + j * 1024);
#pragma unroll
      for (int i = 0; i < TM / 4; ++i) {
        const float4 a = load(stage + place(row + lane / 8 + i % 2 * 4, k * WK + share) + i / 2 * 1024);
#pragma unroll
        for (int j = 0; j < TN / 8; ++j) {
          float& sum = value[i * (TN / 8) + j];
          sum = fmaf(a.w, b[j].w, fmaf(a.z, b[j].z, fmaf(a.y, b[j].y, fmaf(a.x, b[j].x, sum))));
        }
      }
    }
  }

  __device__ void store(float* tile) const {
#pragma unroll
    for (int i = 0; i < TM * TN / 32; ++i) {
      tile[(share * BM + row + lane / 8 + i / (TN / 8) * 4) * SUMS_PITCH + column + lane % 8 + i % (TN / 8) * 8] = value[i];
    }
  }
#else
#if UNIT == WARP
  FUNCTION void load(uint* v, uint at) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(v[0]), "=r"(v[1]), "=r"(v[2]), "=r"(v[3]) : "r"(at));
#pragma unroll
    for (int i = 0; i < 4 && sizeof(x_t) == 4; ++i) asm("cvt.rna.tf32.f32 %0, %0;" : "+r"(v[i]));
  }

  __device__ void add(uint stage) {
#pragma unroll
    for (int k = 0; k < 4 / WK; ++k) {
      const int chunk = (k * WK + share) * 2;
      uint a[TM / 16][4], b[4];
#pragma unroll
      for (int i = 0; i < TM / 16; ++i) load(a[i], stage + place(row + lane % 16, chunk + lane / 16) + i * 2048);
#pragma unroll
      for (int j = 0; j < TN / 16; ++j) {
        load(b, stage + place(BM + column + lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2) + j * 2048);
#pragma unroll
        for (int i = 0; i < TM / 16; ++i) {
          multiply(value + i * (TN / 2) + j * 8, a[i], b);
          multiply(value + i * (TN / 2) + j * 8 + 4, a[i], b + 2);
        }
      }
    }
  }
#else
  // Rows of 128 bytes, permuted as by `place`, in blocks of 1024.
  FUNCTION ulong describe(uint at) { return (at & 0x3ffff) >> 4 | 1ul << 16 | 64ul << 32 | 1ul << 62; }

  // Only starts the product; `wait` ends it.
  __device__ void add(uint stage) {
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      multiply(value, describe(stage + row / 64 * 64 * 128) + 2 * k, describe(stage + (BM + column) * 128) + 2 * k);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
  }
#endif

  __device__ void store(float* tile) const {
#pragma unroll
    for (int i = 0; i < TM * TN / 32; i += 2) {
      const int m = row + i / (TN / 2) * 16 + i / 2 % 2 * 8 + lane / 4;
      const int n = column + i % (TN / 2) / 4 * 8 + lane % 4 * 2;
      *(float2*)&tile[(share * BM + m) * SUMS_PITCH + n] = make_float2(value[i], value[i + 1]);
    }
  }
#endif

  __device__ void wait() {
#if UNIT == WARP_GROUP
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
    for (int i = 0; i < TM * TN / 32; ++i) asm volatile("" : "+f"(value[i])::"memory");
#endif
  }
};

FUNCTION void await_stage() {
  asm volatile("cp.async.wait_group %0;" ::"n"(STAGES - 2) : "memory");
#if UNIT == WARP_GROUP
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
}

FUNCTION void cluster_barrier() {
#if SPLIT > 1
  asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#else
  __syncthreads();
#endif
}

// Adds V of a group's sums, which lie at `at` in its shared memory.
FUNCTION void add_sums(float* v, const float* at, int group) {
#if SPLIT > 1
  at = (const float*)__cluster_map_shared_rank(at, group);
#endif
  struct __align__(V < 4 ? 4 * V : 16) Lanes { float e[V]; };
  const Lanes lanes = *(const Lanes*)at;
  EACH(l) v[l] += lanes.e[l];
}

// Each group of a cluster adds up and finishes its share of the tile, V filters at a time.
template <class ReadResidual, class WriteOutput>
FUNCTION void finish_tile(const float* tile, const float* biases, Index first_pixel, int first_filter,
                          ReadResidual read_residual, WriteOutput write_output) {
  constexpr int ITEMS = BM * BN / V / SPLIT, ROUNDS = (ITEMS + THREADS - 1) / THREADS;
  constexpr int AHEAD = ROUNDS % 4 == 0 ? 4 : ROUNDS % 2 == 0 ? 2 : 1;  // residuals in flight
  const auto item = [](int round) { return GROUP % SPLIT * ITEMS + round * THREADS + THREAD; };
#pragma unroll 1
  for (int round = 0; round < ROUNDS; round += AHEAD) {
    float v[AHEAD][V] = {};
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) {
      const int m = item(round + i) / (BN / V), n = item(round + i) % (BN / V) * V;
      read_residual(min(first_pixel + m, (Index)M - 1), min(first_filter + n, N - V), v[i]);
    }
    if (round == 0) cluster_barrier();
#pragma unroll
    for (int i = 0; i < AHEAD; ++i) {
      const int m = item(round + i) / (BN / V), n = item(round + i) % (BN / V) * V;
      if ((round + i) * THREADS + THREAD >= ITEMS || first_pixel + m >= M || first_filter + n >= N) continue;
#pragma unroll
      for (int part = 0; part < SPLIT * WK; ++part) add_sums(v[i], tile + (part % WK * BM + m) * SUMS_PITCH + n, part / WK);
      EACH(l) v[i][l] += biases[n + l];
      write_output(first_pixel + m, first_filter + n, v[i]);
    }
  }
#if SPLIT > 1
  // Shared memory must outlive its readers.
  asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
#endif
}

template <class ReadResidual, class WriteOutput>
FUNCTION void convolve(const void* x, const void* weights, bias_t* bias, ReadResidual read_residual,
                       WriteOutput write_output) {
  extern __shared__ __align__(1024) float memory[];
  const uint ring = __cvta_generic_to_shared(memory);
  float* biases = memory + BIASES_AT / 4;
  const Index first_pixel = (Index)(GROUP / SPLIT / COLUMN_TILES) * BM;
  const int first_filter = GROUP / SPLIT % COLUMN_TILES * BN;

  // Fixed weights travel while the kernel before this one still runs.
  if (!FIXED) START;
  Gatherer gatherer{x, weights, first_filter, (int)(GROUP % SPLIT * STEPS)};
#pragma unroll
  for (int step = 0; step < STAGES - 1 && step < STEPS; ++step) gatherer.copy_weights(ring + step * STAGE_BYTES, step);
  if (first_pixel == 0) gatherer.prefetch_weights();
  const float own_bias = bias_get(bias, min(first_filter + THREAD, N - 1));
  gatherer.aim(first_pixel);
  if (FIXED) START;
#pragma unroll
  for (int step = 0; step < STAGES - 1; ++step) {
    if (step < STEPS) gatherer.copy_pixels(ring + step * STAGE_BYTES, step);
    asm volatile("cp.async.commit_group;");
  }

  Sums sums;
#pragma unroll 1
  for (unsigned step = 0; step < STEPS; ++step) {
    await_stage();
    const uint stage = ring + step % STAGES * STAGE_BYTES;
    if (UNIT == WARP_GROUP) sums.add(stage);
    if (const unsigned next = step + STAGES - 1; next < STEPS) {
      gatherer.copy_pixels(ring + next % STAGES * STAGE_BYTES, next);
      gatherer.copy_weights(ring + next % STAGES * STAGE_BYTES, next);
    }
    asm volatile("cp.async.commit_group;");
    if (UNIT != WARP_GROUP) sums.add(stage);
    sums.wait();
  }
  __syncthreads();
  sums.store(memory);
  if (THREAD < BN) biases[THREAD] = own_bias;
  finish_tile(memory, biases, first_pixel, first_filter, read_residual, write_output);
}
