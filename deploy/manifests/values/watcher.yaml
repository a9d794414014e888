writer:
  enabled: false
watcher:
  writers: [rollcall-writer.rollcall.svc:7400]
