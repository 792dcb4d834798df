// c = a b, for row-major matrices of m x k and k x n. A work-group computes TILE_M x TILE_N elements of c.

#define ROWS (TILE_M / block_size_y)
#define COLUMNS (TILE_N / block_size_x)
#define GROUP (block_size_x * block_size_y)

// A work-item's elements are next to one another, or a group's width apart.
#define ROW(i) (SPREAD_M ? (i) * block_size_y + y : y * ROWS + (i))
#define COLUMN(j) (SPREAD_N ? (j) * block_size_x + x : x * COLUMNS + (j))

#define PASTE(a, b) a##b
#define VECTOR(width) PASTE(float, width)
typedef float float1;
typedef union { VECTOR(LOAD_A) whole; float lanes[LOAD_A]; } PieceOfA;
typedef union { VECTOR(LOAD_B) whole; float lanes[LOAD_B]; } PieceOfB;

__kernel __attribute__((reqd_work_group_size(block_size_x, block_size_y, 1)))
void gemm(__global const float *restrict a, __global const float *restrict b, __global float *restrict c, int n, int k)
{
    const int x = get_local_id(0), y = get_local_id(1), me = y * block_size_x + x;
    const int top = get_group_id(1) * TILE_M, left = get_group_id(0) * TILE_N;
    __local float tile_a[TILE_K][TILE_M + PADDING], tile_b[TILE_K][TILE_N];
    float sums[ROWS][COLUMNS] = {{0}};

    for (int start = 0; start < k; start += TILE_K) {
        #pragma unroll
        for (int turn = 0; turn < TILE_M * TILE_K / (LOAD_A * GROUP); turn++) {
            const int at = (turn * GROUP + me) * LOAD_A, row = at / TILE_K, step = at % TILE_K;
            const PieceOfA piece = {*(__global const VECTOR(LOAD_A) *)(a + (top + row) * k + start + step)};
            #pragma unroll
            for (int lane = 0; lane < LOAD_A; lane++) tile_a[step + lane][row] = piece.lanes[lane];
        }
        #pragma unroll
        for (int turn = 0; turn < TILE_N * TILE_K / (LOAD_B * GROUP); turn++) {
            const int at = (turn * GROUP + me) * LOAD_B, step = at / TILE_N, column = at % TILE_N;
            const PieceOfB piece = {*(__global const VECTOR(LOAD_B) *)(b + (start + step) * n + left + column)};
            #pragma unroll
            for (int lane = 0; lane < LOAD_B; lane++) tile_b[step][column + lane] = piece.lanes[lane];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll 1
        for (int outer = 0; outer < TILE_K; outer += UNROLL) {
            #pragma unroll
            for (int step = outer; step < outer + UNROLL; step++) {
                #pragma unroll
                for (int i = 0; i < ROWS; i++) {
                    #pragma unroll
                    for (int j = 0; j < COLUMNS; j++) sums[i][j] += tile_a[step][ROW(i)] * tile_b[step][COLUMN(j)];
                }
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    #pragma unroll
    for (int i = 0; i < ROWS; i++) {
        #pragma unroll
        for (int j = 0; j < COLUMNS; j++) c[(top + ROW(i)) * n + left + COLUMN(j)] = sums[i][j];
    }
}
