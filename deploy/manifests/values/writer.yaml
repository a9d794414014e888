watcher:
  enabled: false
