/* For the parts of a model that run on an Ethos-U. */

//: ingot_ethos_u_block ingot_ethos_u_run
/* These three are Arm's core driver's, which the application links and starts with ethosu_init. */
struct ethosu_driver;
struct ethosu_driver* ethosu_reserve_driver(void);
void ethosu_release_driver(struct ethosu_driver* driver);
int ethosu_invoke_v3(struct ethosu_driver* driver, const void* payload, const int payload_bytes,
                     uint64_t* const bases, const size_t* sizes, const int regions, void* context);

typedef struct ingot_ethos_u_block {
  const void* start;
  size_t bytes;
} ingot_ethos_u_block;

/* The blocks are the commands and then regions 0 to 2: constants, scratch and fast scratch. The
 * driver passes the regions to ethosu_flush_dcache before the job, and to ethosu_invalidate_dcache
 * after it. */
static int ingot_ethos_u_run(const ingot_ethos_u_block* blocks) {
  uint64_t bases[3];
  size_t sizes[3];
  for (int i = 0; i < 3; ++i) {
    bases[i] = (uintptr_t)blocks[1 + i].start;
    sizes[i] = blocks[1 + i].bytes;
  }
  /* Then the stream has no use for region 2, whose size the driver holds against its fast memory.
   */
  if (bases[2] == bases[1]) sizes[2] = 0;
  struct ethosu_driver* const driver = ethosu_reserve_driver();
  if (!driver) return 0;
  const int status =
      ethosu_invoke_v3(driver, blocks[0].start, (int)blocks[0].bytes, bases, sizes, 3, 0);
  ethosu_release_driver(driver);
  return status == 0;
}
