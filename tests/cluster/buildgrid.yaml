# A cache alone: content on disk, results in memory. SOCKET and FOLDER are filled in by the test.
server:
  - !channel
    address: "unix://SOCKET"
    insecure-mode: true
storages:
  - !disk-storage &contents
    path: FOLDER
caches:
  - !lru-action-cache &results
    storage: *contents
    max-cached-refs: 100000
instances:
  - name: ingot
    services:
      - !action-cache
        cache: *results
      - !cas
        storage: *contents
      - !bytestream
        storage: *contents
thread-pool-size: 40
