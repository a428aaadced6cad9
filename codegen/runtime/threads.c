/* A pool of INGOT_THREADS - 1 threads that lives at the start of the arena. */

//: ingot_pool ingot_pool_start ingot_pool_stop ingot_pool_run
#if defined(__GNUC__) && (defined(__unix__) || defined(__APPLE__))
#include <pthread.h>
#include <sched.h>
#define INGOT_OWN_THREADS 1
#else
#define INGOT_OWN_THREADS 0
#endif

typedef void (*ingot_kernel)(void* const* arg, void* scratch, int32_t begin, int32_t end);
typedef void (*ingot_parallel_for)(void* context, int32_t count, void (*task)(void*, int32_t),
                                   void* data);

/* A kernel call for `parts` threads, each with scratch of its own. */
typedef struct ingot_job {
  ingot_kernel kernel;
  void* const* arg;
  uint8_t* scratch;
  size_t scratch_stride;
  int32_t rows, parts;
  int32_t next_row; /* The first that nobody has taken. */
} ingot_job;

typedef struct ingot_pool {
  ingot_parallel_for parallel_for;
  void* context;
#if INGOT_OWN_THREADS
  /* Tells a running pool from memory that was never set up, so that init can be called again. */
  uint64_t seal;
  ingot_job job;
  /* Parts of the job that nobody has taken, and parts that have not finished. */
  int32_t untaken, unfinished;
  int32_t sleepers, stopping, started;
  pthread_mutex_t lock;
  pthread_cond_t wake;
  pthread_t threads[INGOT_THREADS];
#endif
} ingot_pool;

static void ingot_job_part(void* data, int32_t part) {
  ingot_job* job = (ingot_job*)data;
  void* scratch = job->scratch ? job->scratch + (size_t)part * job->scratch_stride : 0;
#if INGOT_OWN_THREADS
  /* Threads take ever shorter runs of rows, so a slow core takes fewer and all end together. */
  const int32_t least = (job->rows - 1) / (4 * job->parts) + 1;
  int32_t begin = __atomic_load_n(&job->next_row, __ATOMIC_RELAXED);
  while (begin < job->rows) {
    const int32_t left = job->rows - begin, share = left / (2 * job->parts);
    const int32_t end = begin + (share > least ? share : least < left ? least : left);
    if (!__atomic_compare_exchange_n(&job->next_row, &begin, end, 0, __ATOMIC_RELAXED,
                                     __ATOMIC_RELAXED))
      continue;
    job->kernel(job->arg, scratch, begin, end);
    begin = end;
  }
#else
  job->kernel(job->arg, scratch, (int32_t)((int64_t)job->rows * part / job->parts),
              (int32_t)((int64_t)job->rows * (part + 1) / job->parts));
#endif
}

#if INGOT_OWN_THREADS
#define INGOT_LOAD(x) __atomic_load_n(&(x), __ATOMIC_SEQ_CST)
#define INGOT_ADD(x, n) __atomic_add_fetch(&(x), n, __ATOMIC_SEQ_CST)
#define INGOT_SEAL(pool) (UINT64_C(0x9e3779b97f4a7c15) ^ (uint64_t)(uintptr_t)(pool))
/* Layers follow each other closely, so an idle thread polls for some tens of microseconds, which
 * is what waking it would cost. Then it sleeps. */
#define INGOT_POLLS 2000

static void ingot_pause(int32_t polls) {
  if (polls % 1024 == 1023) sched_yield();
#if defined(__x86_64__)
  __asm__ __volatile__("pause");
#elif defined(__aarch64__)
  __asm__ __volatile__("isb");
#endif
}

/* Runs one part of the job, if any is left. So a thread that is late holds nobody up. */
static int ingot_pool_help(ingot_pool* pool) {
  int32_t left = INGOT_LOAD(pool->untaken);
  do {
    if (left == 0) return 0;
  } while (!__atomic_compare_exchange_n(&pool->untaken, &left, left - 1, 0, __ATOMIC_SEQ_CST,
                                        __ATOMIC_SEQ_CST));
  ingot_job_part(&pool->job, left);
  INGOT_ADD(pool->unfinished, -1);
  return 1;
}

static void* ingot_pool_work(void* data) {
  ingot_pool* pool = (ingot_pool*)data;
  for (int32_t polls = 0; !INGOT_LOAD(pool->stopping); ++polls) {
    if (ingot_pool_help(pool)) polls = 0;
    ingot_pause(polls);
    if (polls < INGOT_POLLS) continue;
    pthread_mutex_lock(&pool->lock);
    INGOT_ADD(pool->sleepers, 1);
    while (!INGOT_LOAD(pool->untaken) && !INGOT_LOAD(pool->stopping)) {
      pthread_cond_wait(&pool->wake, &pool->lock);
    }
    INGOT_ADD(pool->sleepers, -1);
    pthread_mutex_unlock(&pool->lock);
    polls = 0;
  }
  return 0;
}

static void ingot_pool_wake(ingot_pool* pool) {
  if (!INGOT_LOAD(pool->sleepers)) return;
  pthread_mutex_lock(&pool->lock);
  pthread_cond_broadcast(&pool->wake);
  pthread_mutex_unlock(&pool->lock);
}
#endif

static void ingot_pool_stop(ingot_pool* pool) {
#if INGOT_OWN_THREADS
  if (pool->seal != INGOT_SEAL(pool)) return;
  INGOT_ADD(pool->stopping, 1);
  ingot_pool_wake(pool);
  while (pool->started > 0) pthread_join(pool->threads[--pool->started], 0);
  pthread_cond_destroy(&pool->wake);
  pthread_mutex_destroy(&pool->lock);
#endif
  memset(pool, 0, sizeof *pool);
}

/* Gives 0 if a thread could not be started. */
static int ingot_pool_start(ingot_pool* pool, ingot_parallel_for parallel_for, void* context) {
#if INGOT_OWN_THREADS
  if (pool->seal == INGOT_SEAL(pool) && !parallel_for) return 1;
#endif
  ingot_pool_stop(pool);
  memset(pool, 0, sizeof *pool);
  pool->parallel_for = parallel_for;
  pool->context = context;
#if INGOT_OWN_THREADS
  if (parallel_for) return 1;
  pool->seal = INGOT_SEAL(pool);
  pthread_mutex_init(&pool->lock, 0);
  pthread_cond_init(&pool->wake, 0);
  for (; pool->started < INGOT_THREADS - 1; ++pool->started) {
    if (pthread_create(&pool->threads[pool->started], 0, ingot_pool_work, pool) != 0) {
      ingot_pool_stop(pool);
      return 0;
    }
  }
#endif
  return 1;
}

#if defined(__GNUC__)
__attribute__((unused))
#endif
static void
ingot_pool_run(ingot_pool* pool, ingot_kernel kernel, void* const* arg, void* scratch,
               size_t scratch_stride, int32_t rows) {
  const int32_t parts = rows < INGOT_THREADS ? rows : INGOT_THREADS;
  ingot_job job = {kernel, arg, (uint8_t*)scratch, scratch_stride, rows, parts, 0};
  if (pool->parallel_for) {
    pool->parallel_for(pool->context, job.parts, ingot_job_part, &job);
    return;
  }
#if INGOT_OWN_THREADS
  pool->job = job;
  INGOT_ADD(pool->unfinished, job.parts - 1);
  INGOT_ADD(pool->untaken, job.parts - 1);
  ingot_pool_wake(pool);
  ingot_job_part(&pool->job, 0);
  for (uint32_t polls = 0; INGOT_LOAD(pool->unfinished) > 0; ++polls) {
    if (!ingot_pool_help(pool)) ingot_pause((int32_t)(polls % 1024));
  }
#else
  kernel(arg, scratch, 0, rows);
#endif
}
