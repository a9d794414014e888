# For a cluster that may vanish without notice, as in CI or a preview environment.
# Set watcher.writers too: only a writer that outlives the cluster can expire it.
writer:
  enabled: false

cluster:
  onStale: critical
  expireAfter: 10m
  purgeOnUninstall: true
