# The Secret "ingot" holds the files that this names: see docs/cluster.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: ingot
data:
  ingotd.toml: |
    listen = ["0.0.0.0:7420"]
    web = "0.0.0.0:7421"
    tls_cert = "tls.crt"
    tls_key = "tls.key"
    tokens = "tokens.toml"

    cache_dir = "/var/cache/ingot"
    cache_size = "50G"
    data_dir = "/var/lib/ingot"

    # The node's cores, which are the default, are not the pod's.
    compiles = 4
    jobs = 4
    compile_timeout = 3600
    drain_timeout = 60
    log_format = "json"

    # Your bazel-remote, BuildGrid or Buildbarn.
    remote_cache = "grpc://remote-cache:9092"
    remote_cache_secret = "cache.secret"
