# An executor, whose scheduler needs PostgreSQL. The test fills in the words in capitals.
server:
  - !channel
    address: "unix://SOCKET"
    insecure-mode: true
connections:
  - !sql-connection &sql
    connection-string: DATABASE
storages:
  - !disk-storage &contents
    path: FOLDER
schedulers:
  - !sql-scheduler &jobs
    sql: *sql
    storage: *contents
    bot-session-keepalive-timeout: 10
    assigners:
      - !priority-age-assigner
        count: 1
        interval: 0.2
instances:
  - name: ingot
    services:
      - !execution
        scheduler: *jobs
      - !cas
        storage: *contents
      - !bytestream
        storage: *contents
thread-pool-size: 100
